#include "core/profile/profile.h"

#include <unistd.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "common/old_glibc.h"
#include "core/base/cpu_time.h"

namespace feedline::engine {

Profile::State Profile::Result::Limit() const {
  const Clock::duration all = std::accumulate(states.begin(), states.end(), Clock::duration());
  if (5 * states[kCpu] > 4 * all) return kCpu;
  return static_cast<State>(std::max_element(states.begin() + 1, states.end()) - states.begin());
}

Profile::Moment Profile::Moment::Now() { return {Clock::now(), ThreadCpuTime()}; }

void Profile::ScopedState::Change(int batches) {
  if (profile_ == nullptr) return;
  const MutexLock lock(profile_->mutex_);
  profile_->CatchUp();
  profile_->batches_[state_] += batches;
}

Profile::Profile(size_t operators, bool keeps_spans) : keeps_spans_(keeps_spans) {
  result_.operators.resize(operators);
  // Reserve all spans now, so that Add cannot throw.
  if (keeps_spans) result_.spans.reserve(kMaxSpans);
}

void Profile::Add(int op, int64_t position, int samples, const Moment& start, bool on_gpu) {
  thread_local const int thread = gettid();
  const Moment end = Moment::Now();
  const Clock::duration length = end.wall - start.wall;
  const MutexLock lock(mutex_);
  result_.operators[op].samples += samples;
  result_.operators[op].time += on_gpu ? length : end.cpu - start.cpu;
  if (!keeps_spans_) return;
  if (result_.spans.size() < kMaxSpans) {
    result_.spans.push_back({op, thread, position, start.wall - start_, length});
  } else {
    ++result_.dropped_spans;
  }
}

Profile::Result Profile::Read() {
  const MutexLock lock(mutex_);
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
