// What all of a daemon's pipelines share.
#pragma once

#include <array>
#include <atomic>
#include <vector>

#include "core/exec/operator_times.h"
#include "core/exec/thread_pool.h"
#include "core/schema/operator.h"
#include "core/storage/data_access.h"
#include "core/tensor/buffer.h"
#include "core/tensor/tensor.h"

namespace feedline::engine {

// A cell holds one sample's tensor. It also owns the host memory behind the tensor, unless that
// belongs to a slot or to the batch.
struct Cell {
  TensorView view;
  Buffer buffer;
};

// The memory in which a worker takes a sample through a pass.
struct Workspace {
  std::vector<Cell> cells;
  std::array<Buffer, CpuSample::kMaxScratches> scratch;
};

// Thread-safe. The runtime must outlive the pipelines.
class Runtime {
  struct Bank : Workspace {
    std::atomic_flag in_use;
  };

 public:
  // Reserves a worker's own cells for the length of one sample. Between samples the cells keep
  // their memory for reuse, but hold no data.
  class Registers {
   public:
    Registers(Runtime& runtime, int worker);
    Registers(const Registers&) = delete;
    ~Registers() { bank_.in_use.clear(); }

    Workspace& workspace() const { return bank_; }

   private:
    Bank& bank_;
  };

  Runtime(int workers, size_t memory_limit)
      : budget(memory_limit), pool(workers), banks_(workers) {}

  // Frees the registers of the workers that are between samples. Returns whether they held any.
  bool FreeIdleRegisters();

  DataAccess AccessTo(const Storage& files) { return {files, io, indexes}; }

  MemoryBudget budget;
  ThreadPool pool;
  IoPool io;
  IndexStore indexes;
  // To collect operator times, set this before any pipeline is made.
  std::unique_ptr<OperatorTimes> operator_times;

 private:
  std::vector<Bank> banks_;
};

}  // namespace feedline::engine
