#include "ops/decoders/gpu/nvjpeg_decoders.h"

#include "core/cuda/check.h"
#include "core/tensor/buffer.h"
#include "ops/decoders/gpu/nvjpeg_memory.h"

namespace feedline::engine {
namespace {

nvjpegOutputFormat_t FormatOf(const GpuImage& image) {
  return image.options.color == ColorSpace::kBgr ? NVJPEG_OUTPUT_BGRI : NVJPEG_OUTPUT_RGBI;
}

nvjpegImage_t Interleaved(std::byte* data, int64_t width) {
  return {.channel = {reinterpret_cast<unsigned char*>(data)},
          .pitch = {static_cast<size_t>(width) * 3}};
}

}  // namespace

absl::StatusOr<NvjpegHandle> NvjpegHandle::Create(nvjpegBackend_t backend) {
  FEEDLINE_ASSIGN(const NvjpegLibrary* api, NvjpegLibrary::Load());
  // Parsing is strict, so that files with damaged headers go to libjpeg-turbo and get its verdict.
  // Damage in a scan is not reported, as most of that is decoded after the call has returned.
  constexpr unsigned kFlags =
      (NVJPEG_FLAGS_UPSAMPLING_WITH_INTERPOLATION) | (NVJPEG_FLAGS_BITSTREAM_STRICT);
  FEEDLINE_ASSIGN(auto handle, NewNvjpeg(api->Destroy, api->CreateEx, backend,
                                         NvjpegDeviceAllocator(), NvjpegPinnedAllocator(), kFlags));
  // Pad the buffers. Otherwise each new largest image frees and allocates one, which waits for the
  // whole GPU.
  constexpr size_t kPadding = size_t{1} << 20;
  FEEDLINE_RETURN_IF_ERROR(
      CheckNvjpeg(api->SetDeviceMemoryPadding(kPadding, handle.get()), "set the padding"));
  FEEDLINE_RETURN_IF_ERROR(
      CheckNvjpeg(api->SetPinnedMemoryPadding(kPadding, handle.get()), "set the padding"));
  if (backend == NVJPEG_BACKEND_HARDWARE) {
    unsigned engines = 0;
    unsigned cores = 0;
    FEEDLINE_RETURN_IF_ERROR(
        CheckNvjpeg(api->GetHardwareDecoderInfo(handle.get(), &engines, &cores), "find engines"));
    if (engines == 0) return absl::UnavailableError("this GPU has no JPEG engines");
  }
  return NvjpegHandle{api, std::move(handle)};
}

absl::StatusOr<ParsedJpeg> ParsedJpeg::Create(const NvjpegHandle& nvjpeg) {
  const NvjpegLibrary& api = *nvjpeg.api;
  FEEDLINE_ASSIGN(auto stream,
                  NewNvjpeg(api.JpegStreamDestroy, api.JpegStreamCreate, nvjpeg.handle.get()));
  FEEDLINE_ASSIGN(auto params,
                  NewNvjpeg(api.DecodeParamsDestroy, api.DecodeParamsCreate, nvjpeg.handle.get()));
  return ParsedJpeg(nvjpeg, std::move(stream), std::move(params));
}

absl::Status ParsedJpeg::Parse(const GpuImage& image) {
  const NvjpegLibrary& api = *nvjpeg_->api;
  FEEDLINE_RETURN_IF_ERROR(
      CheckNvjpeg(api.JpegStreamParse(nvjpeg_->handle.get(), image.encoded.data(),
                                      image.encoded.size(), 0, 0, stream()),
                  "parse"));
  FEEDLINE_RETURN_IF_ERROR(CheckSampling());
  FEEDLINE_RETURN_IF_ERROR(
      CheckNvjpeg(api.DecodeParamsSetOutputFormat(params(), FormatOf(image)), "set the format"));
  const Window& window = image.options.window;
  if (window.width == image.header.width && window.height == image.header.height) {
    return AskForWholeImage();
  }
  return CheckNvjpeg(
      api.DecodeParamsSetROI(params(), static_cast<int>(window.x), static_cast<int>(window.y),
                             static_cast<int>(window.width), static_cast<int>(window.height)),
      "set the window");
}

absl::Status ParsedJpeg::CheckSampling() const {
  nvjpegChromaSubsampling_t sampling = NVJPEG_CSS_UNKNOWN;
  FEEDLINE_RETURN_IF_ERROR(CheckNvjpeg(
      nvjpeg_->api->JpegStreamGetChromaSubsampling(stream(), &sampling), "find the sampling"));
  if (nvjpeg_->samplings.contains(sampling)) return absl::OkStatus();
  return absl::AbortedError("nvJPEG is not used for this sampling");
}

absl::Status ParsedJpeg::AskForWholeImage() {
  return CheckNvjpeg(nvjpeg_->api->DecodeParamsSetROI(params(), 0, 0, -1, -1), "clear the window");
}

absl::StatusOr<std::unique_ptr<HybridDecoder>> HybridDecoder::Create(const NvjpegHandle& nvjpeg,
                                                                     nvjpegBackend_t backend,
                                                                     cuda::Device& device,
                                                                     cuda::Stream& stream) {
  const NvjpegLibrary& api = *nvjpeg.api;
  FEEDLINE_ASSIGN(auto decoder,
                  NewNvjpeg(api.DecoderDestroy, api.DecoderCreate, nvjpeg.handle.get(), backend));
  return std::unique_ptr<HybridDecoder>(
      new HybridDecoder(nvjpeg, device, stream, std::move(decoder)));
}

absl::StatusOr<HybridDecoder::Page> HybridDecoder::NewPage() const {
  const NvjpegLibrary& api = *nvjpeg_.api;
  nvjpegHandle_t handle = nvjpeg_.handle.get();
  FEEDLINE_ASSIGN(ParsedJpeg parsed, ParsedJpeg::Create(nvjpeg_));
  FEEDLINE_ASSIGN(auto pinned, NewNvjpeg(api.BufferPinnedDestroy, api.BufferPinnedCreate, handle,
                                         NvjpegPinnedAllocator()));
  FEEDLINE_ASSIGN(auto on_device, NewNvjpeg(api.BufferDeviceDestroy, api.BufferDeviceCreate, handle,
                                            NvjpegDeviceAllocator()));
  FEEDLINE_ASSIGN(auto state,
                  NewNvjpeg(api.JpegStateDestroy, api.DecoderStateCreate, handle, decoder_.get()));
  return Page{std::move(parsed), std::move(pinned), std::move(on_device), std::move(state)};
}

absl::Status HybridDecoder::Decode(const GpuImage& image, const MemoryBudget& host_budget) {
  return pages_.Use(
      image.header.height * image.header.width, host_budget, [&] { return NewPage(); },
      [&](Page& page) { return DecodeIn(page, image); });
}

absl::Status HybridDecoder::DecodeIn(Page& page, const GpuImage& image) const {
  const NvjpegLibrary& api = *nvjpeg_.api;
  nvjpegHandle_t handle = nvjpeg_.handle.get();
  nvjpegJpegState_t state = page.state.get();

  FEEDLINE_RETURN_IF_ERROR(page.parsed.Parse(image));
  int unsupported = 1;
  FEEDLINE_RETURN_IF_ERROR(
      CheckNvjpeg(api.DecoderJpegSupported(decoder_.get(), page.parsed.stream(),
                                           page.parsed.params(), &unsupported),
                  "examine the image"));
  if (unsupported != 0) return CheckNvjpeg(NVJPEG_STATUS_JPEG_NOT_SUPPORTED, "decode");
  FEEDLINE_RETURN_IF_ERROR(
      CheckNvjpeg(api.StateAttachPinnedBuffer(state, page.pinned.get()), "attach a buffer"));
  FEEDLINE_RETURN_IF_ERROR(CheckNvjpeg(
      api.DecodeJpegHost(handle, decoder_.get(), state, page.parsed.params(), page.parsed.stream()),
      "decode"));
  FEEDLINE_RETURN_IF_ERROR(
      CheckNvjpeg(api.StateAttachDeviceBuffer(state, page.on_device.get()), "attach a buffer"));
  FEEDLINE_RETURN_IF_ERROR(
      CheckNvjpeg(api.DecodeJpegTransferToDevice(handle, decoder_.get(), state,
                                                 page.parsed.stream(), cuda::Native(stream_)),
                  "upload"));
  nvjpegImage_t destination = Interleaved(image.destination, image.options.window.width);
  return CheckNvjpeg(
      api.DecodeJpegDevice(handle, decoder_.get(), state, &destination, cuda::Native(stream_)),
      "decode");
}

absl::StatusOr<std::unique_ptr<HardwareDecoder>> HardwareDecoder::Create(const NvjpegHandle& nvjpeg,
                                                                         cuda::Device& device) {
  FEEDLINE_ASSIGN(std::unique_ptr<cuda::Stream> stream, device.NewStream());
  FEEDLINE_ASSIGN(auto state, NewNvjpeg(nvjpeg.api->JpegStateDestroy, nvjpeg.api->JpegStateCreate,
                                        nvjpeg.handle.get()));
  return std::unique_ptr<HardwareDecoder>(
      new HardwareDecoder(nvjpeg, device, std::move(stream), std::move(state)));
}

bool HardwareDecoder::Supports(const ParsedJpeg& parsed) const {
  int unsupported = 1;
  return nvjpeg_.api->DecodeBatchedSupportedEx(nvjpeg_.handle.get(), parsed.stream(),
                                               parsed.params(),
                                               &unsupported) == NVJPEG_STATUS_SUCCESS &&
         unsupported == 0;
}

absl::StatusOr<std::vector<bool>> HardwareDecoder::Decode(std::span<const GpuImage* const> images) {
  std::vector<Item> items;
  size_t scratch_bytes = 0;
  for (size_t i = 0; i < images.size(); ++i) {
    if (i == parsed_.size()) {
      FEEDLINE_ASSIGN(ParsedJpeg parsed, ParsedJpeg::Create(nvjpeg_));
      parsed_.push_back(std::move(parsed));
    }
    ParsedJpeg& parsed = parsed_[i];
    const absl::Status status = parsed.Parse(*images[i]);
    if (absl::IsAborted(status)) continue;
    FEEDLINE_RETURN_IF_ERROR(status);
    if (Supports(parsed)) {
      items.push_back({i, images[i]});
    } else if (parsed.AskForWholeImage().ok() && Supports(parsed)) {
      items.push_back({i, images[i], scratch_bytes});
      scratch_bytes += RoundUp(images[i]->header.height * images[i]->header.width * 3, 256);
    }
  }
  std::vector<bool> decoded(images.size());
  if (items.empty()) return decoded;
  FEEDLINE_ASSIGN(std::byte* const scratch, scratch_.Reserve(scratch_bytes));

  // A batch has one status, so after a failure each image is tried alone.
  const absl::Status together = Submit(items, scratch);
  for (const Item& item : items) {
    absl::Status status = absl::IsAborted(together) ? Submit({&item, 1}, scratch) : together;
    if (!status.ok() && !absl::IsAborted(status)) return status;
    decoded[item.index] = status.ok();
  }
  return decoded;
}

absl::Status HardwareDecoder::Submit(std::span<const Item> items, std::byte* scratch) {
  const NvjpegLibrary& api = *nvjpeg_.api;
  nvjpegHandle_t handle = nvjpeg_.handle.get();
  std::vector<const unsigned char*> data;
  std::vector<size_t> lengths;
  std::vector<nvjpegImage_t> destinations;
  std::vector<nvjpegDecodeParams_t> params;
  for (const auto& [index, image, offset] : items) {
    data.push_back(image->encoded.data());
    lengths.push_back(image->encoded.size());
    params.push_back(parsed_[index].params());
    destinations.push_back(offset ? Interleaved(scratch + *offset, image->header.width)
                                  : Interleaved(image->destination, image->options.window.width));
  }
  const nvjpegOutputFormat_t format = FormatOf(*items[0].image);
  const auto count = static_cast<int>(items.size());
  if (items.size() > preallocated_) {
    // This is only a hint, sized for typical photographs in training sets. A failure costs only
    // speed.
    api.DecodeBatchedPreAllocate(handle, state_.get(), count, 640, 640, NVJPEG_CSS_444, format);
    TakeNvjpegShortage().IgnoreError();
    preallocated_ = items.size();
  }
  FEEDLINE_RETURN_IF_ERROR(CheckNvjpeg(
      api.DecodeBatchedInitialize(handle, state_.get(), count, 1, format), "start a batch"));
  const absl::Status status =
      CheckNvjpeg(api.DecodeBatchedEx(handle, state_.get(), data.data(), lengths.data(),
                                      destinations.data(), params.data(), cuda::Native(*stream_)),
                  "decode a batch");

  absl::Status cuda_status;
  for (const auto& [index, image, offset] : items) {
    if (!offset || !status.ok()) continue;
    const Window& window = image->options.window;
    const size_t pitch = image->header.width * 3;
    cuda_status.Update(stream_->CopyRows(image->destination, window.width * 3,
                                         scratch + *offset + window.y * pitch + window.x * 3, pitch,
                                         window.width * 3, window.height));
  }
  cuda_status.Update(stream_->Finish());
  return cuda_status.ok() ? status : cuda_status;
}

}  // namespace feedline::engine
