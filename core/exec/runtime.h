#pragma once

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

// What all of a daemon's pipelines share. It must outlive them.
struct Runtime {
  Runtime(int workers, size_t memory_limit)
      : budget(memory_limit), registers(workers), pool(workers) {}

  MemoryBudget budget;
  // By worker; only that worker touches them, and they hold nothing between samples.
  std::vector<std::vector<Cell>> registers;
  ThreadPool pool;
};

}  // namespace feedline::engine
