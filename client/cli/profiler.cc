#include "client/cli/profiler.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <cstring>
#include <iostream>
#include <nlohmann/json.hpp>

#include "common/text.h"

namespace feedline::cli {
namespace {

using Operator = v1::PipelineProfile::Operator;

void Print(const v1::PipelineProfile& profile) {
  std::vector<Operator> operators(profile.operators().begin(), profile.operators().end());
  std::ranges::stable_sort(operators, std::greater(), &Operator::seconds);
  double all = 0;
  for (const Operator& op : operators) all += op.seconds();
  if (all == 0) {
    std::cout << "\nNothing was computed: every batch came from the cache.\n";
    return;
  }
  std::cout << "\n  share  us/sample    samples  operator\n";
  for (const Operator& op : operators) {
    if (op.samples() == 0) continue;
    std::cout << absl::StrFormat("%6.1f%% %10.1f %10d  %s (%s)\n", 100 * op.seconds() / all,
                                 1e6 * op.seconds() / static_cast<double>(op.samples()),
                                 op.samples(), Escaped(op.name()), op.type());
  }
  const double percent = (profile.cpu_seconds() + profile.gpu_seconds() +
                          profile.storage_seconds() + profile.consumer_seconds()) /
                         100;
  std::cout << absl::StrFormat(
      "\nThe CPU had work %.0f%% of the time. It waited %.0f%% for the GPU, %.0f%% for storage and "
      "%.0f%% for the consumer.\nlimit: %s\n",
      profile.cpu_seconds() / percent, profile.gpu_seconds() / percent,
      profile.storage_seconds() / percent, profile.consumer_seconds() / percent, profile.limit());
}

// Writes the Trace Event Format, one event at a time, since there may be half a million.
void WriteTrace(const v1::PipelineProfile& profile, std::ostream& out) {
  using Json = nlohmann::json;
  const Json process = {{"ph", "M"},
                        {"name", "process_name"},
                        {"pid", profile.pipeline()},
                        {"args", {{"name", "feedlined"}}}};
  out << "{\"traceEvents\":[\n" << process;
  for (int at = 0; at + 5 <= profile.spans_size(); at += 5) {
    const int64_t* const span = profile.spans().data() + at;
    const Operator& op = profile.operators().at(static_cast<int>(span[0]));
    const Json event = {{"ph", "X"},
                        {"name", op.name()},
                        {"cat", op.type()},
                        {"pid", profile.pipeline()},
                        {"tid", span[1]},
                        {"args", {{"position", span[2]}}},
                        {"ts", static_cast<double>(span[3]) / 1000},
                        {"dur", static_cast<double>(span[4]) / 1000}};
    out << ",\n" << event;
  }
  out << "\n]}\n";
}

}  // namespace

Profiler::Profiler(const std::string& address, std::string trace_path)
    : trace_path_(std::move(trace_path)), connection_(address) {
  if (!trace_path_.empty())
    trace_.open(trace_path_, std::ios::app);  // An old trace stays until Finish.
  if (!trace_) throw Error(trace_path_ + ": " + std::strerror(errno));
  v1::ProfileRequest request;
  request.set_process_id(internal::ProcessId());
  request.set_trace(trace_.is_open());
  call_ = connection_.stub().Profile(connection_.WithCredentials(context_));
  call_->Write(request);
  Receive();
}

v1::ProfileResponse Profiler::Receive() {
  v1::ProfileResponse response;
  if (!call_->Read(&response)) connection_.Fail(call_->Finish());
  if (response.has_error()) throw internal::FromProto(response.error());
  return response;
}

void Profiler::Finish() {
  call_->WritesDone();
  const v1::ProfileResponse response = Receive();
  const v1::PipelineProfile& profile = response.pipelines().at(0);
  Print(profile);
  if (!trace_.is_open()) return;
  trace_ = std::ofstream(trace_path_);
  WriteTrace(profile, trace_);
  if (!trace_.flush()) throw Error(trace_path_ + ": " + std::strerror(errno));
  std::cout << "wrote " << trace_path_;
  if (profile.dropped_spans() > 0)
    std::cout << ", without the last " << profile.dropped_spans() << " spans";
  std::cout << '\n';
}

}  // namespace feedline::cli
