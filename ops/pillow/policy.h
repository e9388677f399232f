// An augmentation policy: a table of steps, and a rule for drawing some of them.
#pragma once

#include "ops/pillow/edits.h"

namespace feedline::engine::pillow {

using Edits = absl::InlinedVector<Edit, 2>;

class Policy {
 public:
  static std::vector<Arg> Args();
  static absl::StatusOr<Policy> Read(const Arguments& args);

  // Returns the edits for one image, without any that would change nothing.
  Edits Draw(const Extents& image, RandomStream& random) const;

 private:
  // The arguments of the same names explain the members.
  struct Step {
    double DrawValue(RandomStream& random) const;

    Operation operation;
    double probability;
    Interval magnitudes;
    double deviation;
    double limit;
    double sign;
    double offset;
    double floor;
  };

  absl::Status ReadSteps(const Arguments& args);
  absl::Status ReadGroups(const Arguments& args);
  // Returns a group that is not among `taken`.
  size_t DrawGroup(std::span<const size_t> taken, RandomStream& random) const;
  Homography MapOf(const Edit& edit, const Extents& image) const;

  std::vector<Step> steps_;
  size_t group_size_ = 1;
  Floats weights_;  // Each group has one.
  int64_t min_count_ = 1;
  int64_t max_count_ = 1;
  bool replaces_ = true;
  bool shifts_whole_pixels_ = false;
  WarpStyle warp_style_;
};

}  // namespace feedline::engine::pillow
