// The two ways of calling nvJPEG. Objects belong to the device that was current when they were
// made. None is thread-safe, except that threads may share an NvjpegHandle.
#pragma once

#include <memory>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "core/cuda/device.h"
#include "ops/decoders/gpu/nvjpeg_library.h"
#include "ops/decoders/gpu/page_ring.h"
#include "ops/decoders/image_reader.h"

namespace feedline::engine {

// One JPEG to decode to RGB or BGR. Both buffers must stay as they are until the stream finishes.
struct GpuImage {
  std::span<const uint8_t> encoded;
  ImageHeader header;
  DecodeOptions options;
  std::byte* destination = nullptr;  // The pixels are written here, packed, on the GPU.
};

struct NvjpegHandle {
  // Fails for NVJPEG_BACKEND_HARDWARE on a GPU with no engines.
  static absl::StatusOr<NvjpegHandle> Create(nvjpegBackend_t backend);

  const NvjpegLibrary* api;
  NvjpegOwner<nvjpegHandle_t> handle;
  // Files with another sampling are refused. These are the ones that the self-check has a picture
  // for; it removes those that fail, before the handle is shared.
  std::set<nvjpegChromaSubsampling_t> samplings = {NVJPEG_CSS_444, NVJPEG_CSS_422, NVJPEG_CSS_420,
                                                   NVJPEG_CSS_440, NVJPEG_CSS_411, NVJPEG_CSS_GRAY};
};

// Holds nvJPEG's parse of one image, and the parameters for decoding it.
class ParsedJpeg {
 public:
  static absl::StatusOr<ParsedJpeg> Create(const NvjpegHandle& nvjpeg);

  // Parses all of the image, because its header alone would not show damage that the hardware fails
  // on. Returns kAborted if the image does not suit nvJPEG.
  absl::Status Parse(const GpuImage& image);
  absl::Status AskForWholeImage();

  nvjpegJpegStream_t stream() const { return stream_.get(); }
  nvjpegDecodeParams_t params() const { return params_.get(); }

 private:
  ParsedJpeg(const NvjpegHandle& nvjpeg, NvjpegOwner<nvjpegJpegStream_t> stream,
             NvjpegOwner<nvjpegDecodeParams_t> params)
      : nvjpeg_(&nvjpeg), stream_(std::move(stream)), params_(std::move(params)) {}

  absl::Status CheckSampling() const;

  const NvjpegHandle* nvjpeg_;
  NvjpegOwner<nvjpegJpegStream_t> stream_;
  NvjpegOwner<nvjpegDecodeParams_t> params_;
};

// Decodes one image at a time, partly on the calling thread and partly on `stream`.
class HybridDecoder {
 public:
  // `backend` is NVJPEG_BACKEND_HYBRID or NVJPEG_BACKEND_GPU_HYBRID.
  static absl::StatusOr<std::unique_ptr<HybridDecoder>> Create(const NvjpegHandle& nvjpeg,
                                                               nvjpegBackend_t backend,
                                                               cuda::Device& device,
                                                               cuda::Stream& stream);

  // Returns kAborted if nvJPEG refuses the image. See PageRing for `host_budget`.
  absl::Status Decode(const GpuImage& image, const MemoryBudget& host_budget);

 private:
  // All that nvJPEG uses from the parsing of an image until its last kernel has run.
  struct Page {
    ParsedJpeg parsed;
    NvjpegOwner<nvjpegBufferPinned_t> pinned;
    NvjpegOwner<nvjpegBufferDevice_t> on_device;
    NvjpegOwner<nvjpegJpegState_t> state;
  };

  HybridDecoder(const NvjpegHandle& nvjpeg, cuda::Device& device, cuda::Stream& stream,
                NvjpegOwner<nvjpegJpegDecoder_t> decoder)
      : nvjpeg_(nvjpeg), stream_(stream), decoder_(std::move(decoder)), pages_(device, stream) {}

  absl::StatusOr<Page> NewPage() const;
  absl::Status DecodeIn(Page& page, const GpuImage& image) const;

  const NvjpegHandle& nvjpeg_;
  cuda::Stream& stream_;
  NvjpegOwner<nvjpegJpegDecoder_t> decoder_;
  PageRing<Page> pages_;
};

// Decodes many images in one call on the hardware engines.
class HardwareDecoder {
 public:
  static absl::StatusOr<std::unique_ptr<HardwareDecoder>> Create(const NvjpegHandle& nvjpeg,
                                                                 cuda::Device& device);

  // Returns, once the work has finished, which images it decoded; that depends on each image
  // alone. No queued work may use the destinations, for the engines do not keep stream order.
  absl::StatusOr<std::vector<bool>> Decode(std::span<const GpuImage* const> images);

 private:
  struct Item {
    size_t index;
    const GpuImage* image;
    // If the engines refuse the window, the whole image is decoded to this offset in the scratch
    // memory.
    std::optional<size_t> scratch_offset;
  };

  HardwareDecoder(const NvjpegHandle& nvjpeg, cuda::Device& device,
                  std::unique_ptr<cuda::Stream> stream, NvjpegOwner<nvjpegJpegState_t> state)
      : nvjpeg_(nvjpeg),
        stream_(std::move(stream)),
        state_(std::move(state)),
        scratch_(device, cuda::MemoryKind::kDevice) {}

  bool Supports(const ParsedJpeg& parsed) const;
  absl::Status Submit(std::span<const Item> items, std::byte* scratch);

  const NvjpegHandle& nvjpeg_;
  std::unique_ptr<cuda::Stream> stream_;
  NvjpegOwner<nvjpegJpegState_t> state_;
  cuda::GrowingMemory scratch_;
  std::vector<ParsedJpeg> parsed_;  // This is indexed like the images of the call.
  size_t preallocated_ = 0;         // nvJPEG was asked to preallocate for this many images.
};

}  // namespace feedline::engine
