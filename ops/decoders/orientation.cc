// An EXIF library would copy every tag and the thumbnail, at each decode, to find the one tag that
// is needed.
#include "ops/decoders/orientation.h"

#include <cstring>

namespace feedline::engine {

int OrientationInExif(std::span<const uint8_t> exif) {
  constexpr uint32_t kOrientationTag = 0x0112;
  constexpr uint32_t kLongType = 4;
  // An entry has a tag, a type, a count, and four bytes for its value.
  constexpr size_t kEntryBytes = 12;

  if (exif.size() >= 6 && std::memcmp(exif.data(), "Exif\0", 6) == 0) exif = exif.subspan(6);
  if (exif.size() < 8 || exif[0] != exif[1] || (exif[0] != 'I' && exif[0] != 'M')) return 1;
  const bool is_big_endian = exif[0] == 'M';
  const auto two = [&](size_t at) -> uint32_t {
    return is_big_endian ? exif[at] << 8 | exif[at + 1] : exif[at + 1] << 8 | exif[at];
  };
  const auto four = [&](size_t at) {
    return is_big_endian ? two(at) << 16 | two(at + 2) : two(at + 2) << 16 | two(at);
  };
  const size_t directory = four(4);
  if (directory + 2 > exif.size()) return 1;
  size_t at = directory + 2;
  for (uint32_t left = two(directory); left > 0 && at + kEntryBytes <= exif.size(); --left) {
    if (two(at) == kOrientationTag)
      return static_cast<int>(two(at + 2) == kLongType ? four(at + 8) : two(at + 8));
    at += kEntryBytes;
  }
  return 1;
}

}  // namespace feedline::engine
