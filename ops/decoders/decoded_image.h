// An image decoder's whole image, which the sample cache keeps whatever window the decoder returns.
#pragma once

#include "core/schema/whole_image.h"
#include "ops/decoders/image_decoder.h"

namespace feedline::engine {

class DecodedImage final : public WholeImage {
 public:
  // `options` must outlive this object.
  explicit DecodedImage(const ImageDecoderOptions& options);

  std::string Identity() const override;
  bool checks_sample() const override {
    return options_.annotations != nullptr && options_.annotations->has_annotated_sizes();
  }
  bool IsFirstVisit(const CpuSample& sample) const override;
  absl::StatusOr<TensorView> Make(CpuSample& sample, size_t max_bytes) const override;
  absl::StatusOr<Window> WindowOf(const Sample& sample, const Shape& whole) const override;

 private:
  const ImageDecoderOptions& options_;
  ImageDecoderOptions for_whole_;
};

}  // namespace feedline::engine
