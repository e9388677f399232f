#pragma once

#include <map>
#include <vector>

#include "core/schema/operator.h"

namespace feedline::engine {

// One batch of a client's own data, for all of its pipeline's external sources.
struct Feed {
  struct Piece {
    size_t offset;
    Shape shape;
  };

  // Reads a tensor of that type from a client's memory, and makes its bools 0 or 1.
  static absl::Status ReadTensor(const File& memory, const Piece& piece, DType dtype,
                                 std::byte* out) {
    const std::span bytes(out, Volume(piece.shape) * SizeOf(dtype));
    FEEDLINE_RETURN_IF_ERROR(memory.Read(piece.offset, bytes));
    if (dtype != DType::kBool) return absl::OkStatus();
    for (std::byte& byte : bytes) byte = std::byte{byte != std::byte{0}};
    return absl::OkStatus();
  }

  absl::Status status;  // Unless this is OK, every sample fails with it.
  // This is a memfd. The daemon reads it and never maps it, so a client that shrinks it can do no
  // harm.
  File memory;
  int rows = 0;
  // For each external source, this holds one piece for each row, or the error that says why the
  // data does not fit the source.
  std::map<const Operator*, absl::StatusOr<std::vector<Piece>>> pieces;
  // The data of a remote client is the daemon's to keep. That of a local one is in its own memory.
  MemoryBudget::Charge charge;
};

}  // namespace feedline::engine
