// What this process's earlier pipelines have done, so that a later one does not undo it. The daemon
// makes and checks the entries. All functions are thread-safe.
#pragma once

#include "feedline/v1/service.pb.h"

namespace feedline::internal {

int64_t FinishedEpochs(uint64_t identity);
void NoteFinished(uint64_t identity, int64_t epoch);

void NoteNumberings(const v1::Opened& opened);
void SetEarlierNumberings(v1::Open& request);

}  // namespace feedline::internal
