// What this process's earlier pipelines have done, so that a later one does not undo it.
// client/python/feedline/_history.py keeps the same for Python programs. It is thread-safe.
#pragma once

#include "feedline/v1/service.pb.h"

namespace feedline::internal {

// Equal for a pipeline that is built again, even with another size or strength of augmentation.
size_t IdentityOf(const v1::Open& request, const v1::PipelineInfo& info);

int64_t FinishedEpochs(size_t identity);
void NoteFinished(size_t identity, int64_t epoch);

// Refuses a reader that numbers the classes of an earlier one differently, and records it.
void CheckClasses(const v1::Open& request, const v1::PipelineInfo& info);

}  // namespace feedline::internal
