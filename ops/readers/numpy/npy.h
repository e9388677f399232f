// numpy's .npy files.
#pragma once

#include "core/storage/storage.h"
#include "core/tensor/buffer.h"
#include "core/tensor/tensor.h"

namespace feedline::engine {

// A box of an array. It may reach outside it.
struct NpyRegion {
  Shape start;
  Shape extent;
};

struct NpyHeader {
  // Also checks that the file holds all the data.
  static absl::StatusOr<NpyHeader> Read(const File& file);

  // Writes the part of `region` that is inside the array to its place in `out`, which has the
  // region's shape, in C order and this machine's byte order. It reads only the slab that holds it.
  absl::Status ReadRegion(const File& file, const NpyRegion& region, MemoryBudget& budget,
                          std::byte* out) const;

  DType dtype = DType::kUint8;
  Shape shape;
  bool is_big_endian = false;
  bool is_fortran = false;
  size_t data_offset = 0;
};

}  // namespace feedline::engine
