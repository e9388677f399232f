#include "core/exec/runtime.h"

#include <thread>
#include <utility>

namespace feedline::engine {

Runtime::Registers::Registers(Runtime& runtime, int worker) : bank_(runtime.banks_[worker]) {
  // The flag is set only briefly, while FreeIdleRegisters frees this bank.
  while (bank_.in_use.test_and_set()) std::this_thread::yield();
}

bool Runtime::FreeIdleRegisters() {
  bool freed = false;
  for (Bank& bank : banks_) {
    if (bank.in_use.test_and_set()) continue;
    for (const Cell& cell : bank.cells) freed |= cell.buffer.capacity() > 0;
    bank.cells.clear();
    for (Buffer& buffer : bank.scratch) freed |= std::exchange(buffer, {}).capacity() > 0;
    bank.in_use.clear();
  }
  return freed;
}

}  // namespace feedline::engine
