// feedline top.
#include <absl/strings/str_format.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <deque>
#include <iostream>
#include <map>
#include <optional>
#include <thread>

#include "client/cli/commands.h"
#include "client/cli/sharing_report.h"
#include "client/cpp/src/transport/connection.h"
#include "common/text.h"

namespace feedline::cli {
namespace {

using Clock = std::chrono::steady_clock;
using Lines = std::vector<std::string>;

// One client may take a batch some seconds after another, so sharing is measured over at least so
// long, once `top` has run for that long.
constexpr std::chrono::seconds kSharingPeriod{10};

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

// Returns how many batches were sent for each one computed, between two readings of a pipeline.
std::string SharingSince(const v1::PipelineStatus& was, const v1::PipelineStatus& is) {
  const int64_t sent = is.sent_batches() - was.sent_batches();
  const int64_t computed = is.computed_batches() - was.computed_batches();
  if (sent == 0) return "-";
  if (computed == 0) return "cached";
  return absl::StrFormat("%.1fx", static_cast<double>(sent) / static_cast<double>(computed));
}

void AddPipelines(const Reading& oldest, const Reading& before, const Reading& now, double seconds,
                  Lines& lines) {
  lines.push_back(absl::StrFormat("%8s %-16s %7s %11s %8s %10s %7s", "PIPELINE", "GRAPH", "CLIENTS",
                                  "COMPUTED/S", "SHARING", "CACHE MiB", "WINDOW"));
  auto earlier = ById(before.status.pipelines());
  auto earliest = ById(oldest.status.pipelines());
  for (const v1::PipelineStatus& pipeline : now.status.pipelines()) {
    const auto samples = pipeline.computed_samples() - earlier[pipeline.id()].computed_samples();
    const std::string sharing = SharingSince(earliest[pipeline.id()], pipeline);
    lines.push_back(absl::StrFormat("%8d %-16s %7d %11.0f %8s %10d %7d", pipeline.id(),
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

// `earlier` holds the readings before this one, with the newest last.
Lines Describe(const std::string& address, const std::deque<Reading>& earlier, const Reading& now) {
  const Reading& before = earlier.back();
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
  AddPipelines(earlier.front(), before, now, seconds, lines);
  lines.emplace_back();
  AddStreams(before, now, seconds, lines);
  const Lines reasons = ReasonsForNotSharing(status);
  if (!reasons.empty()) lines.emplace_back();
  lines.insert(lines.end(), reasons.begin(), reasons.end());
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
  std::deque<Reading> earlier;
  for (int64_t shown = 0; count == 0 || shown < count;) {
    if (!earlier.empty() || !connection)
      std::this_thread::sleep_for(std::chrono::duration<double>(interval));
    Lines lines;
    try {
      if (!connection) connection.emplace(address);
      Reading now{FetchStatus(*connection)};
      while (earlier.size() > 1 && now.time - earlier[1].time >= kSharingPeriod)
        earlier.pop_front();
      if (!earlier.empty()) lines = Describe(connection->address(), earlier, now);
      earlier.push_back(std::move(now));
    } catch (const DaemonUnavailable& error) {
      lines = {error.what()};
      connection.reset();
      earlier.clear();
    }
    if (lines.empty()) continue;
    Draw(std::move(lines), /*redraws=*/count != 1);
    ++shown;
  }
}

}  // namespace feedline::cli
