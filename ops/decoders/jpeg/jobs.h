// The two GPU kernels that decode a window of an indexed JPEG. See core/cuda/kernel.h.
#pragma once

#include "ops/decoders/jpeg/arithmetic.h"
#include "ops/decoders/jpeg/planes.h"

namespace feedline::engine::jpeg {

// From coded data to planes that hold all the window's MCUs. An item is a run.
struct RunsJob {
  FEEDLINE_HOST_DEVICE int64_t Items() const { return run_count; }

  FEEDLINE_HOST_DEVICE void Compute(int64_t item) const {
    const Run run = runs[item];
    Reader reader(words, run.start - first_bit);
    int dc[3] = {run.dc[0], run.dc[1], run.dc[2]};
    int16_t block[64];
    for (int x = -run.skipped; x < run.wanted; ++x) {
      for (int number = 0; number < frame.McuBlocks(); ++number) {
        const int c = frame.ComponentOf(number);
        for (int i = 1; i < 64; ++i) block[i] = 0;
        block[0] = static_cast<int16_t>(dc[c] += reader.Take(frame.dc[frame.codes_of[c]]).value);
        for (int k = 1; k < 64; ++k) {
          const Symbol symbol = reader.Take(frame.ac[frame.codes_of[c]]);
          if ((k += symbol.run) < 64) block[Unzigzag(k)] = static_cast<int16_t>(symbol.value);
        }
        if (x < 0) continue;
        const int place = c == 0 ? number : 0;
        const int64_t column = (run.x + x) * frame.BlocksAcross(c) + place % frame.luma_x;
        const int64_t row = run.y * frame.BlocksDown(c) + place / frame.luma_x;
        InvertBlock(block, frame.quantisers[c],
                    planes.data[c] + 8 * (row * planes.pitch[c] + column), planes.pitch[c]);
      }
    }
  }

  Frame frame;
  Planes planes;
  const Run* runs;
  int64_t run_count;
  const uint32_t* words;  // The coded data, from `first_bit` on.
  uint32_t first_bit;

 private:
  class Reader {
   public:
    FEEDLINE_HOST_DEVICE Reader(const uint32_t* words, uint32_t bit)
        : next_(words + bit / 32), used_(static_cast<int>(bit % 32)) {
      Load();
      Load();
    }

    FEEDLINE_HOST_DEVICE Symbol Take(const HuffmanCode& code) {
      const Symbol symbol = code.Decode(static_cast<uint32_t>(bits_ << used_ >> 32));
      if ((used_ += symbol.bits) >= 32) {
        used_ -= 32;
        Load();
      }
      return symbol;
    }

   private:
    FEEDLINE_HOST_DEVICE void Load() {
      const uint32_t word = *next_++;
      bits_ = bits_ << 32 | word << 24 | (word & 0xFF00) << 8 | (word >> 8 & 0xFF00) | word >> 24;
    }

    const uint32_t* next_;
    uint64_t bits_ = 0;
    int used_;
  };
};

// From those planes to RGB or BGR. An item is a pixel of the window.
struct PixelsJob {
  FEEDLINE_HOST_DEVICE int64_t Items() const { return window.width * window.height; }

  FEEDLINE_HOST_DEVICE void Compute(int64_t item) const {
    const Frame& frame = source->frame;
    const Planes& planes = source->planes;
    // No JPEG has 1 << 32 pixels, and a GPU divides such numbers much faster.
    const auto row = static_cast<uint32_t>(item) / static_cast<uint32_t>(window.width);
    const auto x = static_cast<int>(window.x + item - row * window.width);
    const auto y = static_cast<int>(window.y + row);
    const int luma = planes.data[0][(y - top) * planes.pitch[0] + x - left];
    const int cb = frame.components == 1 ? 0 : Chroma(1, x, y) - 128;
    const int cr = frame.components == 1 ? 0 : Chroma(2, x, y) - 128;
    uint8_t* const to = output + 3 * item;
    to[is_bgr ? 2 : 0] = static_cast<uint8_t>(Clamp(luma + RedOf(cr), 0, 255));
    to[1] = static_cast<uint8_t>(Clamp(luma + GreenOf(cb, cr), 0, 255));
    to[is_bgr ? 0 : 2] = static_cast<uint8_t>(Clamp(luma + BlueOf(cb), 0, 255));
  }

  const RunsJob* source;
  Window window;
  int left;  // Of the planes, in pixels.
  int top;
  bool is_bgr;
  uint8_t* output;

 private:
  FEEDLINE_HOST_DEVICE int Chroma(int component, int x, int y) const {
    const Frame& frame = source->frame;
    const int shift_x = frame.luma_x - 1;
    const int shift_y = frame.luma_y - 1;
    const auto row = [&](int number) {
      return source->planes.data[component] +
             (number - (top >> shift_y)) * source->planes.pitch[component];
    };
    const uint8_t* const own = row(y >> shift_y);
    const int column = (x - left) >> shift_x;
    if (shift_x + shift_y == 0) return own[column];
    const uint8_t* const next = shift_y == 0 ? own : row(NextSample(y, frame.ChromaHeight()));
    if (shift_x == 0) return Upsample<1, 2>(own, next, column, column, 0, y & 1);
    const int beside = NextSample(x, frame.ChromaWidth()) - left / 2;
    return shift_y == 0 ? Upsample<2, 1>(own, next, column, beside, x & 1, 0)
                        : Upsample<2, 2>(own, next, column, beside, x & 1, y & 1);
  }

  // The chroma sample that is second nearest to a pixel. The image's edges repeat.
  FEEDLINE_HOST_DEVICE static int NextSample(int pixel, int samples) {
    return Clamp(pixel / 2 + pixel % 2 * 2 - 1, 0, samples - 1);
  }
};

}  // namespace feedline::engine::jpeg
