// feedline top.
#include <absl/strings/str_format.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <iostream>
#include <map>
#include <optional>
#include <thread>

#include "client/cli/commands.h"
#include "client/cpp/src/transport/connection.h"
#include "common/text.h"

namespace feedline::cli {
namespace {

using Clock = std::chrono::steady_clock;
using Lines = std::vector<std::string>;

struct Reading {
  v1::GetStatusResponse status;
  Clock::time_point time = Clock::now();
};

// Indexes the messages by id. Looking up a new id gives an empty message, so its counts start from
// zero.
template <typename Message>
std::map<uint64_t, Message> ById(const google::protobuf::RepeatedPtrField<Message>& messages) {
  std::map<uint64_t, Message> by_id;
  for (const Message& message : messages) by_id[message.id()] = message;
  return by_id;
}

void AddPipelines(const Reading& before, const Reading& now, double seconds, Lines& lines) {
  lines.push_back(absl::StrFormat("%8s %-16s %7s %11s %8s %10s %7s", "PIPELINE", "GRAPH", "CLIENTS",
                                  "COMPUTED/S", "SHARING", "CACHE MiB", "WINDOW"));
  auto earlier = ById(before.status.pipelines());
  for (const v1::PipelineStatus& pipeline : now.status.pipelines()) {
    const auto samples = pipeline.computed_samples() - earlier[pipeline.id()].computed_samples();
    const double sharing = static_cast<double>(pipeline.sent_batches()) /
                           static_cast<double>(std::max<int64_t>(pipeline.computed_batches(), 1));
    lines.push_back(absl::StrFormat("%8d %-16s %7d %11.0f %7.1fx %10d %7d", pipeline.id(),
                                    pipeline.graph_hash(), pipeline.streams_size(),
                                    static_cast<double>(samples) / seconds, sharing,
                                    pipeline.cached_bytes() >> 20, pipeline.window()));
  }
}

void AddStreams(const Reading& before, const Reading& now, double seconds, Lines& lines) {
  lines.push_back(absl::StrFormat("%4s %-12s %-10s %5s %5s %9s %6s %6s %4s  %s", "PIPE", "USER",
                                  "CLIENT", "EPOCH", "DONE", "SAMPLES/S", "WAITED", "BEHIND", "BAD",
                                  "WAITS FOR"));
  auto earlier = ById(before.status.streams());
  for (const v1::StreamStatus& stream : now.status.streams()) {
    const v1::StreamStatus& was = earlier[stream.id()];
    const v1::Cursor& at = stream.cursor();
    lines.push_back(absl::StrFormat(
        "%4d %-12s %-10s %5d %5s %9.0f %5.0f%% %6d %4d  %s%s", stream.pipeline(), stream.user(),
        stream.peer().empty() ? std::to_string(stream.client_pid()) : stream.peer(), at.epoch(),
        at.dataset_size() == 0 ? ""
                               : absl::StrFormat("%d%%", 100 * at.position() / at.dataset_size()),
        static_cast<double>(stream.samples() - was.samples()) / seconds,
        100 * std::min((stream.waited_seconds() - was.waited_seconds()) / seconds, 1.0),
        stream.behind(), stream.bad_samples(), stream.waiting_for(),
        stream.holds_up_others() ? ", HOLDS UP THE OTHERS" : ""));
  }
}

Lines Describe(const std::string& address, const Reading& before, const Reading& now) {
  const v1::GetStatusResponse& status = now.status;
  Lines lines = {absl::StrFormat("feedlined %s at %s: %d threads, %d of %d MiB", status.version(),
                                 address, status.threads(), status.memory_used() >> 20,
                                 status.memory_limit() >> 20)};
  for (const v1::GpuStatus& gpu : status.gpus()) {
    lines.push_back(absl::StrFormat("%s: %d of %d MiB", gpu.name(), gpu.memory_used() >> 20,
                                    gpu.memory_limit() >> 20));
  }
  const double seconds = std::chrono::duration<double>(now.time - before.time).count();
  lines.emplace_back();
  AddPipelines(before, now, seconds, lines);
  lines.emplace_back();
  AddStreams(before, now, seconds, lines);
  return lines;
}

// On a terminal this draws over the last view, and changes no mode that Ctrl-C would leave set.
void Draw(Lines lines, bool redraws) {
  winsize window{};
  redraws = redraws && ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) == 0;
  if (const size_t rows = window.ws_row; rows > 2 && lines.size() >= rows) {
    lines[rows - 2] = absl::StrFormat("and %d more lines", lines.size() - (rows - 2));
    lines.resize(rows - 1);
  }
  std::string view = redraws ? "\033[H\033[J" : "";
  for (const std::string& line : lines)
    view += Printable(line).substr(0, window.ws_col > 0 ? window.ws_col : std::string::npos) + "\n";
  std::cout << view << (redraws ? "" : "\n") << std::flush;
}

}  // namespace

void Top(const std::string& address, double interval, int64_t count) {
  std::optional<internal::Connection> connection(address);
  std::optional<Reading> before;
  for (int64_t shown = 0; count == 0 || shown < count;) {
    if (before || !connection) std::this_thread::sleep_for(std::chrono::duration<double>(interval));
    Lines lines;
    try {
      if (!connection) connection.emplace(address);
      Reading now{connection->Call(&v1::Feedline::Stub::GetStatus)};
      if (before) lines = Describe(connection->address(), *before, now);
      before = std::move(now);
    } catch (const DaemonUnavailable& error) {
      lines = {error.what()};
      connection.reset();
      before.reset();
    }
    if (lines.empty()) continue;
    Draw(std::move(lines), /*redraws=*/count != 1);
    ++shown;
  }
}

}  // namespace feedline::cli
