// What a process's earlier pipelines have done, which a later one must not undo. The client keeps
// that history, and these functions make and check its entries.
#pragma once

#include <vector>

#include "feedline/v1/service.pb.h"
#include "server/compile/compile.h"

namespace feedline::engine {

// Returns Opened.identity.
uint64_t IdentityOf(const v1::Open& request);

// Returns Opened.numberings. It refuses a reader that gives the classes of an earlier one other
// labels, as happens to a validation set that lacks one of the training set's folders.
absl::StatusOr<std::vector<v1::Numbering>> CheckNumberings(const v1::Open& request,
                                                           const Plan& plan);

}  // namespace feedline::engine
