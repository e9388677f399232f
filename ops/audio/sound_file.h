// An encoded sound in memory, read by libsndfile.
#pragma once

#include <sndfile.h>

#include <memory>
#include <span>

#include "core/tensor/tensor.h"

namespace feedline::engine {

class SoundFile {
 public:
  // `bytes` must outlive it.
  explicit SoundFile(std::span<const uint8_t> bytes) : bytes_(bytes) {}
  SoundFile(const SoundFile&) = delete;

  absl::Status Open();
  const SF_INFO& info() const { return info_; }
  bool HoldsIntegers() const;
  // All frames, interleaved, as int16, int32 or float32.
  absl::Status Read(DType dtype, void* out);

 private:
  struct Close {
    void operator()(SNDFILE* file) const { sf_close(file); }
  };

  // 0 if it does not say. The library itself counts only the frames that are there.
  int64_t FramesInWavHeader() const;

  const std::span<const uint8_t> bytes_;
  sf_count_t place_ = 0;
  SF_INFO info_{};
  std::unique_ptr<SNDFILE, Close> file_;
};

}  // namespace feedline::engine
