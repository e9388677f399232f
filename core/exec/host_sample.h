#pragma once

#include "core/exec/batch_state.h"

namespace feedline::engine {

// Takes one row through the operators of a read pass or a host pass, on the calling thread. Data
// that does not outlast the pass lives in `workspace`. A failure is recorded in the row.
void RunSample(BatchState& state, const Plan::Pass& pass, int row, Workspace& workspace);

}  // namespace feedline::engine
