// What all of a daemon's pipelines share.
#pragma once

#include <atomic>
#include <vector>

#include "core/exec/thread_pool.h"
#include "core/tensor/buffer.h"
#include "core/tensor/tensor.h"

namespace feedline::engine {

// One sample's tensor, and the host memory behind it unless that is a slot's or a batch's.
struct Cell {
  TensorView view;
  Buffer buffer;
};

// Thread-safe. It must outlive the pipelines.
class Runtime {
  struct Bank {
    std::atomic_flag in_use;
    std::vector<Cell> cells;
  };

 public:
  // A worker's own cells, for the length of one sample. Between samples they hold only capacity.
  class Registers {
   public:
    Registers(Runtime& runtime, int worker);
    Registers(const Registers&) = delete;
    ~Registers() { bank_.in_use.clear(); }

    std::vector<Cell>& cells() const { return bank_.cells; }

   private:
    Bank& bank_;
  };

  Runtime(int workers, size_t memory_limit)
      : budget(memory_limit), pool(workers), banks_(workers) {}

  // Frees the registers of the workers that are between samples. Returns whether they held any.
  bool FreeIdleRegisters();

  MemoryBudget budget;
  ThreadPool pool;

 private:
  std::vector<Bank> banks_;
};

}  // namespace feedline::engine
