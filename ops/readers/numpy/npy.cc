#include "ops/readers/numpy/npy.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <array>
#include <cstring>

namespace feedline::engine {
namespace {

constexpr size_t kLongestHeader = 1 << 16;
// By the number of the DType. numpy has no code for bfloat16.
constexpr std::array kCodes = {"u1", "u2", "u4", "u8", "i1", "i2",
                               "i4", "i8", "f2", "f4", "f8", "b1"};

// What follows the key in the header, which is a Python dict. Empty if there is no such key.
absl::string_view ValueOf(absl::string_view dict, absl::string_view key) {
  const size_t at = dict.find(key);
  const size_t colon = at == absl::string_view::npos ? at : dict.find(':', at);
  return colon == absl::string_view::npos
             ? ""
             : absl::StripLeadingAsciiWhitespace(dict.substr(colon + 1));
}

absl::Status ReadDict(absl::string_view dict, NpyHeader& header) {
  const auto damaged = [&] {
    return BadData("the header is damaged: ",
                   Quote(std::string(absl::StripAsciiWhitespace(dict).substr(0, 200))));
  };
  const absl::string_view descr = ValueOf(dict, "descr");
  const absl::string_view order = ValueOf(dict, "fortran_order");
  absl::string_view shape = ValueOf(dict, "shape");
  if (absl::StartsWith(descr, "["))
    return BadData("the array is structured; only arrays of plain numbers can be read");
  header.is_fortran = absl::StartsWith(order, "True");
  if (descr.size() < 4 || (!header.is_fortran && !absl::StartsWith(order, "False")) ||
      !absl::ConsumePrefix(&shape, "("))
    return damaged();

  absl::string_view code = descr.substr(1, descr.find(descr[0], 1) - 1);
  header.is_big_endian = absl::StartsWith(code, ">");
  code.remove_prefix(std::min(code.find_first_not_of("<>|="), code.size()));
  const auto* found = std::find(kCodes.begin(), kCodes.end(), code);
  if (found == kCodes.end()) {
    return BadData("the array's dtype is ", Quote(std::string(code.substr(0, 20))),
                   "; only bools, integers and floats of up to 64 bits can be read");
  }
  header.dtype = static_cast<DType>(found - kCodes.begin());
  for (const absl::string_view word :
       absl::StrSplit(shape.substr(0, shape.find(')')), ',', absl::SkipWhitespace())) {
    // Python 2 wrote long integers with an L.
    if (!absl::SimpleAtoi(absl::StripSuffix(word, "L"), &header.shape.emplace_back()) ||
        header.shape.size() > kMaxRank)
      return damaged();
  }
  return absl::OkStatus();
}

// Returns fewer than `count` if the file is shorter.
absl::StatusOr<std::string> FirstBytes(const File& file, size_t count) {
  std::string bytes(std::min(count, file.size()), 0);
  FEEDLINE_RETURN_IF_ERROR(file.Read(0, std::as_writable_bytes(std::span(bytes))));
  return bytes;
}

struct Axis {
  int64_t count;
  int64_t from_step;  // Both in bytes.
  int64_t to_step;
};

template <size_t kBytes>
void Gather(std::span<const Axis> axes, const std::byte* from, std::byte* to) {
  if (axes.empty()) {
    std::memcpy(to, from, kBytes);
  } else if (axes.size() > 1) {
    for (int64_t i = 0; i < axes[0].count; ++i)
      Gather<kBytes>(axes.subspan(1), from + i * axes[0].from_step, to + i * axes[0].to_step);
  } else if (axes[0].from_step == kBytes) {
    std::memcpy(to, from, axes[0].count * kBytes);
  } else {
    for (int64_t i = 0; i < axes[0].count; ++i)
      std::memcpy(to + i * kBytes, from + i * axes[0].from_step, kBytes);
  }
}

}  // namespace

absl::StatusOr<NpyHeader> NpyHeader::Read(const File& file) {
  // One read is enough for all but the longest headers.
  FEEDLINE_ASSIGN(std::string start, FirstBytes(file, 512));
  if (start.starts_with("PK")) return BadData("this is an .npz archive; unpack it with unzip");
  if (start.size() < 12 || !start.starts_with("\x93NUMPY"))
    return BadData("not an .npy file: it starts with ", Quote(start.substr(0, 16)));
  // Version 1 has two bytes for the length, and later ones four.
  const size_t dict_offset = start[6] == 1 ? 10 : 12;
  uint32_t length = 0;
  std::memcpy(&length, &start[8], dict_offset - 8);
  const size_t dict_length = std::min<size_t>(length, kLongestHeader);
  if (dict_offset + dict_length > start.size()) {
    FEEDLINE_ASSIGN(start, FirstBytes(file, dict_offset + dict_length));
  }

  NpyHeader header{.data_offset = dict_offset + length};
  FEEDLINE_RETURN_IF_ERROR(ReadDict(absl::ClippedSubstr(start, dict_offset, dict_length), header));
  const absl::StatusOr<size_t> bytes = CheckedByteSize(header.shape, header.dtype);
  if (!bytes.ok()) return BadData(bytes.status().message());
  if (header.data_offset + *bytes > file.size()) {
    return BadData("the file is truncated: it has ", file.size(), " bytes, and shape ",
                   ToString(header.shape), " needs ", header.data_offset + *bytes);
  }
  return header;
}

absl::Status NpyHeader::ReadRegion(const File& file, const NpyRegion& region, MemoryBudget& budget,
                                   std::byte* out) const {
  const auto element = static_cast<int64_t>(SizeOf(dtype));
  const int rank = static_cast<int>(shape.size());
  std::vector<Axis> axes(rank);
  for (int64_t i = 0, from_step = element, to_step = element; i < rank; ++i) {
    const int64_t stored = is_fortran ? i : rank - 1 - i;
    axes[stored].from_step = std::exchange(from_step, from_step * shape[stored]);
    axes[rank - 1 - i].to_step = std::exchange(to_step, to_step * region.extent[rank - 1 - i]);
  }
  size_t offset = data_offset;
  int64_t span = element;
  bool is_contiguous = true;
  for (int i = 0; i < rank; ++i) {
    const int64_t first = std::max<int64_t>(region.start[i], 0);
    axes[i].count = std::min(region.start[i] + region.extent[i], shape[i]) - first;
    if (axes[i].count <= 0) return absl::OkStatus();
    offset += first * axes[i].from_step;
    out += (first - region.start[i]) * axes[i].to_step;
    span += (axes[i].count - 1) * axes[i].from_step;
    is_contiguous &= axes[i].count == region.extent[i] &&
                     (axes[i].count == 1 || axes[i].from_step == axes[i].to_step);
  }

  Buffer buffer;
  std::byte* slab = out;
  if (!is_contiguous) {
    FEEDLINE_ASSIGN(slab, buffer.Reserve(span, budget));
  }
  FEEDLINE_RETURN_IF_ERROR(file.Read(offset, {slab, static_cast<size_t>(span)}));
  VisitDType(dtype, [&](auto zero) {
    constexpr size_t kBytes = sizeof(zero);
    for (std::byte* at = slab; is_big_endian && at < slab + span; at += kBytes)
      std::reverse(at, at + kBytes);
    // Any other byte in a bool is undefined behaviour.
    for (std::byte* at = slab; dtype == DType::kBool && at < slab + span; ++at)
      *at = std::byte{*at != std::byte{0}};
    if (!is_contiguous) Gather<kBytes>(axes, slab, out);
  });
  return absl::OkStatus();
}

}  // namespace feedline::engine
