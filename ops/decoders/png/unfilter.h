// Undoes PNG's filters, which store each byte as its difference from a prediction.
#pragma once

#include <cstdint>

namespace feedline::engine::png {

// The numbers are those in the file, where one comes before each row.
enum class RowFilter : uint8_t { kNone = 0, kSub = 1, kUp = 2, kAverage = 3, kPaeth = 4 };

// Unfilter may read and write this many bytes past the end of each of its rows.
inline constexpr int64_t kRowMargin = 64;

// Restores the first `length` bytes of a row into `to`. `above` is the restored row before it, or
// zeros for the first row. `step` is the size of a pixel rounded up to whole bytes, from 1 to 8.
void Unfilter(RowFilter filter, const uint8_t* filtered, const uint8_t* above, int64_t length,
              int64_t step, uint8_t* to);

}  // namespace feedline::engine::png
