// Writes PNGs piece by piece, so that a test can choose what an encoder would not.
#pragma once

#include <png.h>
#include <zlib.h>

#include <algorithm>
#include <cstdint>
#include <random>
#include <span>
#include <string_view>
#include <vector>

namespace feedline::testing {

struct PngRecipe {
  int Channels() const {
    if (color_type == PNG_COLOR_TYPE_PALETTE) return 1;
    return ((color_type & PNG_COLOR_MASK_COLOR) != 0 ? 3 : 1) +
           ((color_type & PNG_COLOR_MASK_ALPHA) != 0 ? 1 : 0);
  }

  int height = 48;
  int width = 64;
  int color_type = PNG_COLOR_TYPE_RGB;
  int bits = 8;
  bool has_transparency = false;  // Whether there is a tRNS chunk.
  int contrast = 256;             // The noise has this many different bytes.
  int level = 6;                  // This and the next two are zlib's settings.
  int strategy = Z_DEFAULT_STRATEGY;
  int window_bits = 15;
  size_t chunk_bytes = 8192;  // No IDAT chunk is longer than this.
};

inline PngRecipe RandomPngRecipe(std::mt19937& random, int longest_side) {
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  constexpr int kGrey = PNG_COLOR_TYPE_GRAY;
  constexpr int kIndexed = PNG_COLOR_TYPE_PALETTE;
  constexpr int kWideTypes[] = {kGrey, PNG_COLOR_TYPE_GA, PNG_COLOR_TYPE_RGB, PNG_COLOR_TYPE_RGBA};
  const bool is_narrow = below(3) == 0;
  return {.height = 1 + below(longest_side),
          .width = 1 + below(longest_side),
          .color_type = is_narrow ? (below(2) == 0 ? kGrey : kIndexed) : kWideTypes[below(4)],
          .bits = is_narrow ? 1 << below(4) : 8 << below(2),
          .has_transparency = below(4) == 0,
          .contrast = 1 << below(9),
          .level = below(10),
          .strategy = below(Z_FIXED + 1),
          .window_bits = below(4) == 0 ? 9 + below(7) : 15,
          .chunk_bytes = size_t{2} << below(20)};
}

// Returns filtered rows, each with a random filter. Any bytes are valid after the filter's number.
inline std::vector<uint8_t> NoiseRows(const PngRecipe& recipe, std::mt19937& random) {
  const size_t stride = 1 + (recipe.width * recipe.Channels() * recipe.bits + 7) / 8;
  std::vector<uint8_t> rows(recipe.height * stride);
  for (size_t i = 0; i < rows.size(); ++i)
    rows[i] = i % stride == 0 ? random() % 5 : random() % recipe.contrast - recipe.contrast / 2;
  return rows;
}

inline std::vector<uint8_t> Deflate(const PngRecipe& recipe, std::vector<uint8_t> rows) {
  z_stream zlib{};
  deflateInit2(&zlib, recipe.level, Z_DEFLATED, recipe.window_bits, 8, recipe.strategy);
  std::vector<uint8_t> stream(2 * rows.size() + 100);
  zlib.next_in = rows.data();
  zlib.avail_in = rows.size();
  zlib.next_out = stream.data();
  zlib.avail_out = stream.size();
  deflate(&zlib, Z_FINISH);
  stream.resize(zlib.total_out);
  deflateEnd(&zlib);
  return stream;
}

// Gives the right CRC to each chunk that lies inside the file.
inline void MendChunkChecksums(std::vector<uint8_t>& file) {
  for (size_t at = 8; at + 12 <= file.size();) {
    const size_t length = png_get_uint_32(&file[at]);
    if (length > file.size() - at - 12) return;
    png_save_uint_32(&file[at + 8 + length], crc32(0, &file[at + 4], 4 + length));
    at += 12 + length;
  }
}

// Returns a file whose IDAT chunks hold `stream`.
inline std::vector<uint8_t> PngAround(const PngRecipe& recipe, std::span<const uint8_t> stream,
                                      std::mt19937& random) {
  std::vector<uint8_t> file = {0x89, 'P', 'N', 'G', '\r', '\n', 0x1A, '\n'};
  const auto add_chunk = [&](std::string_view type, std::span<const uint8_t> data) {
    const size_t at = file.size();
    file.resize(at + 12 + data.size());
    png_save_uint_32(&file[at], data.size());
    std::ranges::copy(data, std::ranges::copy(type, &file[at + 4]).out);
  };
  const auto noise = [&](size_t count) {
    std::vector<uint8_t> bytes(count);
    for (uint8_t& byte : bytes) byte = random();
    return bytes;
  };
  uint8_t header[13] = {};
  png_save_uint_32(header, recipe.width);
  png_save_uint_32(header + 4, recipe.height);
  header[8] = recipe.bits;
  header[9] = recipe.color_type;
  add_chunk("IHDR", header);
  if (recipe.color_type == PNG_COLOR_TYPE_PALETTE) {
    add_chunk("PLTE", noise(size_t{3} << recipe.bits));
    if (recipe.has_transparency) add_chunk("tRNS", noise(2));
  } else if (recipe.has_transparency && (recipe.color_type & PNG_COLOR_MASK_ALPHA) == 0) {
    add_chunk("tRNS", std::vector<uint8_t>(size_t{2} * recipe.Channels()));
  }
  for (size_t at = 0; at < stream.size(); at += recipe.chunk_bytes) {
    add_chunk("IDAT", stream.subspan(at, std::min(recipe.chunk_bytes, stream.size() - at)));
    if (random() % 16 == 0) add_chunk("IDAT", {});
  }
  add_chunk("IEND", {});
  MendChunkChecksums(file);
  return file;
}

inline std::vector<uint8_t> NoisePng(const PngRecipe& recipe, std::mt19937& random) {
  return PngAround(recipe, Deflate(recipe, NoiseRows(recipe, random)), random);
}

}  // namespace feedline::testing
