#include "core/reuse/cache_policy.h"

#include <algorithm>
#include <utility>

namespace feedline::engine {
namespace {

using Time = CachePolicy::Time;

// A cut must save at least so much, and a third of the time that it replaces.
constexpr Time kLeastSaving{20};
constexpr double kFillingShare = 0.1;
// The two ways are compared once each has so many samples.
constexpr int kLeastHits = 32;
constexpr int kLeastPlain = 4;

// Estimates the time to read an entry from the page cache. NoteHit corrects for a slow disk.
constexpr double kBytesPerMicrosecond = 5000;
Time ReadTime(double bytes) { return Time(10 + bytes / kBytesPerMicrosecond); }

}  // namespace

CachePolicy::CachePolicy(std::vector<Step> steps)
    : steps_(std::move(steps)), is_cut_(steps_.size()) {}

CachePolicy::Cost CachePolicy::WithoutSaving(Time time) {
  return {time, time.count() * kBytesPerMicrosecond};
}

void CachePolicy::Mean::Add(Time time, int window) {
  count = std::min(count + 1, window);
  value += (time - value) / count;
}

CachePolicy::Use CachePolicy::Next() {
  if (is_useless_) return Use::kPlain;
  const MutexLock lock(mutex_);
  const auto is_due = [&](double interval, int& count) {
    return count >= interval && std::exchange(count, 0) > 0;
  };
  if (is_slower_) return is_due(32, ++since_trial_) ? Use::kCache : Use::kPlain;
  // While the cache is quicker, only hits count towards a trial, since a miss is one already.
  if (!has_chosen_) return is_due(16, since_trial_) ? Use::kMeasure : Use::kCache;
  // Once there is a figure for each way, trials take half a percent of the time.
  const double interval =
      plain_.count < kLeastPlain || hit_.count == 0
          ? 16
          : std::clamp(200 * (plain_.value / std::max(hit_.value, Time(1)) - 1), 32.0, 10'000.0);
  return is_due(interval, since_trial_) ? Use::kPlain : Use::kCache;
}

void CachePolicy::NoteMeasured(const std::vector<Cost>& steps) {
  const MutexLock lock(mutex_);
  if (has_chosen_) return;
  measured_.push_back(steps);
  if (measured_.size() == kMeasured) Choose();
}

void CachePolicy::Choose() {
  // A step's time includes that of the steps before it.
  const std::vector<std::vector<Cost>> measured = std::exchange(measured_, {});
  std::vector<Cost> costs(steps_.size());
  for (size_t step = 0; step < steps_.size(); ++step) {
    // A pipeline's first samples meet cold caches and new pages, which a median leaves out.
    const auto median = [&](auto member) {
      std::vector<std::decay_t<decltype(Cost().*member)>> values;
      values.reserve(measured.size());
      for (const std::vector<Cost>& sample : measured) values.push_back(sample[step].*member);
      std::ranges::sort(values);
      return values[(values.size() - 1) / 2];
    };
    costs[step] = {median(&Cost::time), median(&Cost::bytes)};
    if (steps_[step].parent >= 0) costs[step].time += costs[steps_[step].parent].time;
  }
  // Each last step has its cut wherever on the way to it the most time is saved for a byte.
  for (int last = 0; last < std::ssize(steps_); ++last) {
    int best = -1;
    double best_saving = 0;
    for (int step = steps_[last].is_last ? last : -1; step >= 0; step = steps_[step].parent) {
      const auto& [time, bytes] = costs[step];
      const Time saved = time - ReadTime(bytes);
      const double saving = saved.count() / std::max(bytes, 1.0);
      if (saved < std::max(kLeastSaving, time / 3) || saving <= best_saving) continue;
      best = step;
      best_saving = saving;
    }
    if (best >= 0) is_cut_[best] = true;
  }
  is_useless_ = std::ranges::count(is_cut_, true) == 0;
  has_chosen_ = true;
}

void CachePolicy::NoteHit(Time time) {
  const MutexLock lock(mutex_);
  // Few hits come while the cache is slower, so each must count for more.
  hit_.Add(time, is_slower_ ? kLeastHits : 2 * kLeastHits);
  since_trial_ += is_slower_ ? 0 : 1;
  Compare();
}

void CachePolicy::NotePlain(Time time) {
  const MutexLock lock(mutex_);
  plain_.Add(time, 16);
  credit_ += kFillingShare * time;
  Compare();
}

bool CachePolicy::MayFill(int64_t epoch) {
  const MutexLock lock(mutex_);
  if (!first_epoch_) first_epoch_ = epoch;
  if (epoch != first_epoch_) return true;
  // Some samples must run plainly, or the cost of filling would be judged by a stale figure.
  constexpr int kMostInARow = 8;
  if (credit_ > Time::zero() && ++fills_in_a_row_ <= kMostInARow) return true;
  fills_in_a_row_ = 0;
  return false;
}

void CachePolicy::NoteFilled(Time time, Time writing) {
  const MutexLock lock(mutex_);
  // A sample that is quicker than the mean has not made filling free.
  const Time added = std::max(time - plain_.value, writing);
  credit_ += kFillingShare * (time - added) - added;
}

void CachePolicy::Compare() {
  // Samples differ in size, so a change takes a clear difference.
  const double margin = is_slower_ ? 1.0 : 1.25;
  is_slower_ =
      hit_.count >= kLeastHits && plain_.count >= kLeastPlain && hit_.value > margin * plain_.value;
}

}  // namespace feedline::engine
