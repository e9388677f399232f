#include "core/exec/profile.h"

#include <unistd.h>

#include <algorithm>
#include <numeric>
#include <utility>

namespace feedline::engine {

Profile::State Profile::Result::Limit() const {
  const Clock::duration all = std::accumulate(states.begin(), states.end(), Clock::duration());
  if (10 * states[kCpu] > 9 * all) return kCpu;
  return static_cast<State>(std::max_element(states.begin() + 1, states.end()) - states.begin());
}

void Profile::Stay::Change(int batches) {
  if (profile_ == nullptr) return;
  const std::lock_guard lock(profile_->mutex_);
  profile_->CatchUp();
  profile_->batches_[state_] += batches;
}

Profile::Profile(size_t operators, bool keeps_spans) : keeps_spans_(keeps_spans) {
  result_.operators.resize(operators);
  if (keeps_spans) result_.spans.reserve(kMostSpans);  // So that Add cannot throw.
}

void Profile::Add(int op, int64_t position, int samples, Clock::time_point start) {
  thread_local const int thread = gettid();
  const Clock::duration length = Clock::now() - start;
  const std::lock_guard lock(mutex_);
  result_.operators[op].samples += samples;
  result_.operators[op].time += length;
  if (!keeps_spans_) return;
  if (result_.spans.size() < kMostSpans) {
    result_.spans.push_back({op, thread, position, start - start_, length});
  } else {
    ++result_.dropped_spans;
  }
}

Profile::Result Profile::Read() {
  const std::lock_guard lock(mutex_);
  CatchUp();
  return result_;
}

void Profile::CatchUp() {
  int state = kCpu;
  while (state != kConsumer && batches_[state] == 0) ++state;
  const Clock::time_point now = Clock::now();
  result_.states[state] += now - std::exchange(counted_until_, now);
}

}  // namespace feedline::engine
