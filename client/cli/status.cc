// feedline status.
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <iostream>
#include <nlohmann/json.hpp>

#include "client/cli/cache.h"
#include "client/cli/commands.h"
#include "client/cli/sharing_report.h"
#include "client/cpp/src/transport/connection.h"
#include "common/text.h"

namespace feedline::cli {
namespace {

using Json = nlohmann::ordered_json;

// Returns the fraction of JPEGs that were in the index, or went into it.
double Coverage(const v1::IndexStatus& index) {
  const int64_t covered = index.indexed_decodes() + index.first_decodes();
  const int64_t all = covered + index.unindexed_decodes() + index.library_decodes();
  return all == 0 ? 0 : static_cast<double>(covered) / static_cast<double>(all);
}

Json ToJson(const v1::IndexStatus& index) {
  return {{"files", index.files()},
          {"bytes", index.bytes()},
          {"limit", index.limit()},
          {"coverage", Coverage(index)},
          {"indexed_decodes", index.indexed_decodes()},
          {"first_decodes", index.first_decodes()},
          {"unindexed_decodes", index.unindexed_decodes()},
          {"library_decodes", index.library_decodes()}};
}

// The JSON is built field by field, because protobuf's JSON writes 64-bit numbers as strings.
Json ToJson(const std::string& address, const v1::GetStatusResponse& status) {
  Json streams = Json::array();
  for (const v1::StreamStatus& stream : status.streams()) {
    streams.push_back({{"id", stream.id()},
                       {"client_pid", stream.client_pid()},
                       {"user", stream.user()},
                       {"peer", stream.peer()},
                       {"transport", stream.transport()},
                       {"waited_seconds", stream.waited_seconds()},
                       {"batch_size", stream.batch_size()},
                       {"batches", stream.batches()},
                       {"samples", stream.samples()},
                       {"failed_batches", stream.failed_batches()},
                       {"bad_samples", stream.bad_samples()},
                       {"dataset_size", stream.cursor().dataset_size()},
                       {"epoch", stream.cursor().epoch()},
                       {"position", stream.cursor().position()},
                       {"pipeline", stream.pipeline()},
                       {"attached_to", stream.attached_to()},
                       {"behind", stream.behind()},
                       {"shared_batches", stream.shared_batches()},
                       {"waiting_for", stream.waiting_for()},
                       {"holds_up_others", stream.holds_up_others()}});
  }
  Json pipelines = Json::array();
  for (const v1::PipelineStatus& pipeline : status.pipelines()) {
    pipelines.push_back({{"id", pipeline.id()},
                         {"graph_hash", pipeline.graph_hash()},
                         {"streams", pipeline.streams()},
                         {"computed_batches", pipeline.computed_batches()},
                         {"computed_samples", pipeline.computed_samples()},
                         {"sent_batches", pipeline.sent_batches()},
                         {"cached_batches", pipeline.cached_batches()},
                         {"cached_bytes", pipeline.cached_bytes()},
                         {"window", pipeline.window()},
                         {"nearest_pipeline", pipeline.nearest_pipeline()},
                         {"differences", pipeline.differences()}});
  }
  Json gpus = Json::array();
  for (const v1::GpuStatus& gpu : status.gpus()) {
    Json decoders = Json::array();
    for (const v1::GpuStatus::Decoder& decoder : gpu.decoders()) {
      decoders.push_back({{"name", decoder.name()},
                          {"usable", decoder.usable()},
                          {"detail", decoder.detail()},
                          {"images", decoder.images()}});
    }
    gpus.push_back({{"name", gpu.name()},
                    {"uuid", gpu.uuid()},
                    {"memory_limit", gpu.memory_limit()},
                    {"memory_used", gpu.memory_used()},
                    {"decoders", decoders}});
  }
  return {{"address", address},
          {"version", status.version()},
          {"pid", status.pid()},
          {"user", status.user()},
          {"threads", status.threads()},
          {"simd", status.simd()},
          {"memory_limit", status.memory_limit()},
          {"memory_used", status.memory_used()},
          {"memory_standing", status.memory_standing()},
          {"memory_resident", status.memory_resident()},
          {"jpeg_index", status.has_jpeg_index() ? ToJson(status.jpeg_index()) : Json()},
          {"cache", CacheAsJson(status.cache())},
          {"shared_samples", status.shared_samples()},
          {"pipelines", pipelines},
          {"streams", streams},
          {"gpus", gpus}};
}

std::string Who(const v1::StreamStatus& stream, const std::string& asker) {
  return Printable(
      (stream.peer().empty() ? "process " + std::to_string(stream.client_pid()) : stream.peer()) +
      (stream.user() == asker ? "" : " of user " + stream.user()));
}

void Print(const std::string& address, const v1::GetStatusResponse& status) {
  std::cout << absl::StrFormat(
      "feedlined %s at %s\nprocess %d, %d threads (%s), %d of %d MiB in use, %d streams\n",
      status.version(), Printable(address), status.pid(), status.threads(), status.simd(),
      status.memory_used() >> 20, status.memory_limit() >> 20, status.streams_size());
  std::cout << absl::StrFormat(
      "memory: %d MiB resident; graphs, listings and indexes take %d MiB\n",
      status.memory_resident() >> 20, status.memory_standing() >> 20);
  if (const v1::IndexStatus& index = status.jpeg_index();
      index.files() + index.unindexed_decodes() + index.library_decodes() > 0) {
    std::cout << absl::StrFormat(
        "JPEG index: %d files in %d of %d MiB, covering %.1f%% of decodes%s\n", index.files(),
        index.bytes() >> 20, index.limit() >> 20, 100 * Coverage(index),
        index.unindexed_decodes() > 0 ? "; it is full, so raise --index-limit" : "");
  }
  if (const v1::CacheStatus& cache = status.cache();
      cache.samples().entries() + cache.indexes().entries() + cache.misses() > 0) {
    std::cout << DescribeCache(cache);
  }
  if (status.shared_samples() > 0)
    std::cout << "samples shared between different pipelines: " << status.shared_samples() << '\n';
  for (const v1::PipelineStatus& pipeline : status.pipelines()) {
    std::cout << absl::StrFormat(
        "pipeline %d (%s) for streams %s: %d batches computed, %d sent, %d cached (%d MiB), window "
        "%d\n",
        pipeline.id(), pipeline.graph_hash(), absl::StrJoin(pipeline.streams(), ", "),
        pipeline.computed_batches(), pipeline.sent_batches(), pipeline.cached_batches(),
        pipeline.cached_bytes() >> 20, pipeline.window());
  }
  for (const v1::StreamStatus& stream : status.streams()) {
    const v1::Cursor& cursor = stream.cursor();
    // Without a reader, the daemon does not know how long an epoch is.
    const std::string place = cursor.dataset_size() == 0
                                  ? absl::StrFormat("at %d", cursor.position())
                                  : absl::StrFormat("epoch %d at %d of %d", cursor.epoch(),
                                                    cursor.position(), cursor.dataset_size());
    std::cout << absl::StrFormat(
        "stream %d: %s, %s, %d batches of %d sent, %d failed, %d bad "
        "samples, %d behind, "
        "waiting for %s%s\n",
        stream.id(), Who(stream, status.user()), place, stream.batches(), stream.batch_size(),
        stream.failed_batches(), stream.bad_samples(), stream.behind(), stream.waiting_for(),
        stream.holds_up_others() ? ", HOLDS UP THE OTHERS" : "");
  }
  for (const std::string& line : ReasonsForNotSharing(status)) std::cout << line << '\n';
  for (const v1::GpuStatus& gpu : status.gpus()) {
    std::cout << absl::StrFormat("%s (%s), %d of %d MiB in use\n", gpu.name(), gpu.uuid(),
                                 gpu.memory_used() >> 20, gpu.memory_limit() >> 20);
    for (const v1::GpuStatus::Decoder& decoder : gpu.decoders()) {
      std::cout << "  " << decoder.name() << ": "
                << (decoder.usable() ? std::to_string(decoder.images()) + " images"
                                     : "dropped: " + decoder.detail())
                << '\n';
    }
  }
}

}  // namespace

void ShowStatus(const std::string& address, bool as_json) {
  const internal::Connection connection(address);
  const auto status = FetchStatus(connection);
  if (!as_json) return Print(connection.address(), status);
  std::cout
      << ToJson(connection.address(), status).dump(2, ' ', false, Json::error_handler_t::replace)
      << '\n';
}

}  // namespace feedline::cli
