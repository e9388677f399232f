// How a batch operator's sample names another.
#pragma once

#include "core/schema/schema.h"

namespace feedline::engine {

inline Arg PartnerArg() {
  return Arg::Int("indices",
                  "Index in the batch of the other sample: an operator's output, one number for "
                  "all samples, or a list with one for each.")
      .List(1)
      .Required()
      .PerSample();
}

// Returns the first input of the sample's partner.
inline absl::StatusOr<const TensorView*> PartnerOf(const Sample& sample, const NumberArg& indices) {
  FEEDLINE_ASSIGN(const Numbers rows, indices.Get(sample));
  const BatchView& batch = *sample.batch();
  if (rows.size() != 1 &&
      (!indices.is_constant() || rows.size() < static_cast<size_t>(batch.size())))
    return InArgument(Invalid("has ", rows.size(), " values for a batch of ", batch.size()),
                      "indices");
  const double row = rows[sample.row()];
  if (row < 0 || row >= batch.size())
    return InArgument(Invalid("there is no row ", row, " in a batch of ", batch.size()), "indices");
  return &batch.input(0, static_cast<int>(row));
}

}  // namespace feedline::engine
