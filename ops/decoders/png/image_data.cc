#include "ops/decoders/png/image_data.h"

#include <isa-l/crc.h>

#include <algorithm>
#include <cstring>

#include "ops/framework/cancellation.h"

namespace feedline::engine::png {
namespace {

// ISA-L gets its input in pieces of this size, so that it returns often enough to be cancelled.
constexpr size_t kPieceBytes = 64 << 10;

uint32_t LoadBigEndian(const uint8_t* bytes) {
  return uint32_t{bytes[0]} << 24 | uint32_t{bytes[1]} << 16 | uint32_t{bytes[2]} << 8 | bytes[3];
}

}  // namespace

size_t ImageData::ScratchBytes() { return sizeof(inflate_state); }

ImageData::ImageData(std::span<const uint8_t> chunks, uint64_t size)
    : chunks_(chunks), size_(size), state_(std::make_unique<inflate_state>()) {
  isal_inflate_init(state_.get());
  state_->crc_flag = ISAL_ZLIB_NO_HDR_VER;  // The stream has no header, and ends in a checksum.
  has_good_header_ = SkipZlibHeader();
}

bool ImageData::Read(std::span<uint8_t> to) { return Inflate(to) && state_->avail_out == 0; }

bool ImageData::Finish() {
  uint8_t surplus[1];
  return Inflate(surplus) && state_->avail_out == 1;
}

bool ImageData::SkipZlibHeader() {
  if (!OpenNextChunk() || unread_.size() < 2) return false;
  const int method = unread_[0] & 15;
  const int window_bits = 8 + (unread_[0] >> 4);
  const bool needs_dictionary = (unread_[1] & 32) != 0;
  const bool passes_check = (unread_[0] << 8 | unread_[1]) % 31 == 0;
  unread_ = unread_.subspan(2);
  // zlib may refuse a match from further back than the header allows, and ISA-L does not look. No
  // match can be that far back if the limit is the format's largest, or exceeds the whole stream.
  const bool allows_any_match =
      window_bits == 15 || (window_bits < 15 && size_ <= uint64_t{1} << window_bits);
  return method == 8 && !needs_dictionary && passes_check && allows_any_match;
}

// A chunk consists of the length of its data, its type, its data, and a CRC of the last two.
bool ImageData::OpenNextChunk() {
  constexpr size_t kFrameBytes = 12;
  if (chunks_.size() < kFrameBytes || std::memcmp(&chunks_[4], "IDAT", 4) != 0) return false;
  const size_t length = LoadBigEndian(chunks_.data());
  // libpng refuses a large chunk that is also much larger than the image.
  const uint64_t longest = std::clamp<uint64_t>(size_, 4 << 20, INT32_MAX);
  if (length > longest || length > chunks_.size() - kFrameBytes) return false;
  if (crc32_gzip_refl(0, &chunks_[4], 4 + length) != LoadBigEndian(&chunks_[8 + length]))
    return false;
  unread_ = chunks_.subspan(8, length);
  chunks_ = chunks_.subspan(kFrameBytes + length);
  return true;
}

// Inflates until `to` is full or the stream has ended. Returns false if neither comes about.
bool ImageData::Inflate(std::span<uint8_t> to) {
  state_->next_out = to.data();
  state_->avail_out = static_cast<uint32_t>(to.size());
  while (has_good_header_ && !IsCancelled()) {
    // This comes before any new input, since ISA-L may still hold output from the last piece.
    if (isal_inflate(state_.get()) != ISAL_DECOMP_OK) return false;
    if (state_->avail_out == 0 || state_->block_state == ISAL_BLOCK_FINISH) return true;
    if (state_->avail_in != 0 || (unread_.empty() && !OpenNextChunk())) return false;
    const size_t count = std::min(unread_.size(), kPieceBytes);
    state_->next_in = const_cast<uint8_t*>(unread_.data());  // ISA-L only reads it.
    state_->avail_in = static_cast<uint32_t>(count);
    unread_ = unread_.subspan(count);
  }
  return false;
}

}  // namespace feedline::engine::png
