// Inflates the zlib stream that a PNG's IDAT chunks hold, with ISA-L.
#pragma once

#include <isa-l/igzip_lib.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace feedline::engine::png {

// Reads the stream once, from start to end. It does not say what is wrong with a stream, because
// libpng then reads the file again and gives its own verdict. So it also gives up on whatever is
// unusual enough that libpng might refuse it.
//
// One difference remains. zlib refuses a Huffman table that leaves some codes unassigned, while
// ISA-L may refuse only the use of such a code. Such a stream is read if all its checksums are
// right.
class ImageData {
 public:
  // Returns the memory that an object allocates.
  static size_t ScratchBytes();

  // `chunks` is the file from the start of its first IDAT chunk on, and must outlive the object.
  // The stream should inflate to `size` bytes.
  ImageData(std::span<const uint8_t> chunks, uint64_t size);

  // Fills `to` with the next bytes. Returns false if it gives up, or if the task is cancelled.
  bool Read(std::span<uint8_t> to);
  // Returns whether the stream ends after the bytes that were read, and has the right checksum.
  bool Finish();

 private:
  bool SkipZlibHeader();
  bool OpenNextChunk();
  bool Inflate(std::span<uint8_t> to);

  std::span<const uint8_t> chunks_;  // These are the chunks that have not been opened.
  std::span<const uint8_t> unread_;  // This is what ISA-L has not been given of the open chunk.
  const uint64_t size_;
  const std::unique_ptr<inflate_state> state_;
  bool has_good_header_;
};

}  // namespace feedline::engine::png
