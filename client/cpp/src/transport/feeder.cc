#include "client/cpp/src/transport/feeder.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

namespace feedline::internal {
namespace {

void WriteAll(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(write(fd, bytes.data(), bytes.size()));
    if (written < 0) throw Error(std::string("cannot share fed data: ") + std::strerror(errno));
    bytes.remove_prefix(written);
  }
}

}  // namespace

Feeder::Feeder(const v1::Pipeline& pipeline) {
  for (const v1::Operator& op : pipeline.operators()) {
    if (op.type() != "external_source") continue;
    sources_[op.name()].repeats =
        std::any_of(op.arguments().begin(), op.arguments().end(), [](const v1::Argument& argument) {
          const auto& values = argument.value().ints().values();
          return argument.name() == "repeat_last" && !values.empty() && values[0] != 0;
        });
  }
}

void Feeder::Add(const std::string& name, const FedBatch& batch) {
  if (!sources_.contains(name)) throw Error("no external source is named \"" + name + "\"");
  if (batch.shapes.empty()) throw Error("a fed batch cannot be empty", name);
  if (TensorList({batch.dtype}, batch.shapes).byte_size() != batch.bytes.size()) {
    throw Error("the fed bytes are not as many as the shapes and dtype need", name);
  }
  Copy copy{.samples = batch.shapes.size(),
            .bytes = {reinterpret_cast<const char*>(batch.bytes.data()), batch.bytes.size()}};
  v1::SourceType& type = *copy.description.mutable_type();
  type.set_name(name);
  type.set_dtype(batch.dtype);
  type.set_ndim(batch.shapes[0].size());
  type.set_layout(batch.layout);
  for (const Shape& shape : batch.shapes) {
    if (shape.size() != type.ndim()) throw Error("fed samples must have equally many axes", name);
    copy.description.mutable_extents()->Add(shape.begin(), shape.end());
  }
  sources_[name].waiting.push_back(std::move(copy));
}

void Feeder::Declare(v1::Open& request) const {
  request.clear_source_types();
  for (const auto& [name, source] : sources_) {
    if (!source.last && source.waiting.empty()) continue;
    *request.add_source_types() =
        (source.last ? *source.last : source.waiting.front()).description.type();
  }
}

std::deque<PackedFeed>& Feeder::Ready() {
  const auto has_new = [](const auto& entry) { return !entry.second.waiting.empty(); };
  if (ready_.empty()) Pack();
  // A little ahead, so that the daemon works while the user does.
  while (ready_.size() < 4 && std::all_of(sources_.begin(), sources_.end(), has_new)) Pack();
  return ready_;
}

void Feeder::Pack() {
  for (const auto& [name, source] : sources_) {
    if (source.waiting.empty() && !(source.repeats && source.last)) {
      throw Error("external source \"" + name + "\" has no data; a program must feed it", name);
    }
  }
  PackedFeed feed{.memory = UniqueFd(memfd_create("feedline-feed", MFD_CLOEXEC))};
  for (auto& [name, source] : sources_) {
    if (source.waiting.empty()) continue;
    source.last = std::move(source.waiting.front());
    source.waiting.pop_front();
  }
  size_t offset = 0;
  for (const auto& [name, source] : sources_) {
    const std::optional<Copy>& batch = source.last;
    if (!batch) continue;  // The first loop has ruled that out.
    const auto samples = static_cast<int64_t>(batch->samples);
    if (!feed.message.sources().empty() && samples != feed.message.samples())
      throw Error("the external sources were fed batches of different sizes", name);
    feed.message.set_samples(samples);
    v1::FedData& data = *feed.message.add_sources() = batch->description;
    data.set_offset(offset);
    offset += batch->bytes.size();
    WriteAll(feed.memory.get(), batch->bytes);
  }
  ready_.push_back(std::move(feed));
}

}  // namespace feedline::internal
