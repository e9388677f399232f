// Refuses a decode whose output would lose what the file holds, such as a 16-bit mask in 8 bits.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/base/status.h"
#include "ops/decoders/image_header.h"

namespace feedline::engine {

// Fails if the header alone shows that the image cannot be given as `options` ask.
absl::Status CheckDecodable(const ImageHeader& header, const DecodeOptions& options);

// Returns the level that is white.
int WhiteLevel(const ImageHeader& header, const DecodeOptions& options);

// Judges the values themselves. It is shown all of the image, so that the verdict does not depend
// on the window. Both arguments of the constructor must outlive it.
class ValueCheck {
 public:
  static bool IsNeeded(const ImageHeader& header, const DecodeOptions& options);

  ValueCheck(const ImageHeader& header, const DecodeOptions& options);

  // Takes a whole row, in the form that RowSink takes.
  void Add(const uint8_t* row);
  absl::Status Verdict() const;

 private:
  template <typename T, typename Visit>
  void ForEachValue(const uint8_t* row, Visit visit) const;
  absl::Status JudgeLevels() const;
  absl::Status JudgeMisfit() const;

  const ImageHeader& header_;
  const DecodeOptions& options_;
  const int judged_channels_;     // This many leading channels of each pixel are judged.
  std::vector<uint8_t> is_used_;  // This has a flag for each level.
  std::optional<double>
      first_unrepresentable_;  // This is the first integer or float that the output cannot hold.
};

}  // namespace feedline::engine
