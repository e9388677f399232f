// Reports the time that operators take to the two who may want it: the daemon's metrics, which
// count it by the type of operator, and the profile that a client is recording.
#pragma once

#include <vector>

#include "core/plan/plan.h"
#include "core/profile/operator_times.h"
#include "core/profile/profile.h"

namespace feedline::engine {

// The timer reads no clock unless metrics or a profile want the time. Thread-safe, apart from
// set_profile.
class OperatorTimer {
 public:
  // `metrics` may be null.
  OperatorTimer(const Plan& plan, OperatorTimes* metrics) {
    if (metrics == nullptr) return;
    // A GPU operator only queues its work, so the metrics have the time of whole passes.
    for (const PlannedOp& op : plan.operators)
      meters_.push_back(&metrics->Of(op.stage == Stage::kCpu ? op.type : "gpu_stage"));
  }

  Profile* profile() const { return profile_; }
  void set_profile(Profile* profile) { profile_ = profile; }

  Profile::Moment Now() const {
    if (profile_ != nullptr) return Profile::Moment::Now();
    return {meters_.empty() ? Profile::Clock::time_point() : Profile::Clock::now()};
  }

  // Records that the calling thread has run `op` for one sample since `start`.
  void AddSample(const PlannedOp& op, const SampleId& id, const Profile::Moment& start) const {
    if (!meters_.empty()) meters_[op.index]->Add(start.wall, 1);
    if (profile_ != nullptr) profile_->Add(op.index, id.position, 1, start, /*on_gpu=*/false);
  }

  // Records that the GPU has finished `op` for that many samples. Call it only while there is a
  // profile.
  void AddLaunch(const PlannedOp& op, const SampleId& first, int samples,
                 const Profile::Moment& start) const {
    profile_->Add(op.index, first.position, samples, start, /*on_gpu=*/true);
  }

  // Records that the clients' workers have run `op` for that many samples. Their CPU time is not
  // known, so like a launch this counts the time that was waited.
  void AddCalls(const PlannedOp& op, const SampleId& first, int samples,
                const Profile::Moment& start) const {
    if (!meters_.empty()) meters_[op.index]->Add(start.wall, samples);
    if (profile_ != nullptr) AddLaunch(op, first, samples, start);
  }

  void AddDevicePass(const Plan::Pass& pass, int samples, const Profile::Moment& start) const {
    if (!meters_.empty()) meters_[pass.operators.front()]->Add(start.wall, samples);
  }

 private:
  std::vector<OperatorTimes::Meter*> meters_;  // There is one for each operator, or none at all.
  Profile* profile_ = nullptr;
};

}  // namespace feedline::engine
