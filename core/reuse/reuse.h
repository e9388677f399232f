// All the ways in which one pipeline can avoid work that has been done before.
#pragma once

#include <map>
#include <memory>

#include "core/reuse/function_cache.h"
#include "core/reuse/image_cache.h"
#include "core/reuse/sample_reuse.h"

namespace feedline::engine {

// Thread-safe. Each accessor returns null if the pipeline has no use for that.
class Reuse {
 public:
  // `disk` may be null. All that is passed by reference but `audience` must outlive this object.
  Reuse(const Plan& plan, SampleBoard& board, const SampleBoard::Audience& audience,
        DiskCache* disk, MemoryBudget& budget)
      : first_pass_(PipelineReuse::Create(plan, board, audience, disk, budget.limit())),
        functions_(FunctionCache::Create(disk, plan, audience.user, budget.limit())) {
    for (const PlannedOp& op : plan.operators) {
      if (auto images = ImageCache::Create(disk, plan, op, audience.user, budget))
        images_[op.index] = std::move(images);
    }
  }

  PipelineReuse* first_pass() const { return first_pass_.get(); }
  FunctionCache* functions() const { return functions_.get(); }
  ImageCache* ImagesOf(const PlannedOp& op) const {
    const auto found = images_.find(op.index);
    return found != images_.end() ? found->second.get() : nullptr;
  }

 private:
  const std::unique_ptr<PipelineReuse> first_pass_;
  const std::unique_ptr<FunctionCache> functions_;
  std::map<int, std::unique_ptr<ImageCache>> images_;  // This is keyed by the operator's index.
};

}  // namespace feedline::engine
