#include "ops/framework/cancellation.h"

#include "core/base/task.h"

namespace feedline::engine {

bool IsCancelled() { return IsTaskCancelled(); }

}  // namespace feedline::engine
