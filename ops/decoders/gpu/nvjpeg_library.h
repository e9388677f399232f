// nvJPEG, loaded on first use so that the daemon starts without it.
#pragma once

#include <nvjpeg.h>

#include <memory>
#include <string>
#include <type_traits>

#include "core/base/status.h"

// clang-format off
#define FEEDLINE_NVJPEG_FUNCTIONS(X) \
  X(CreateEx) X(Destroy) X(GetHardwareDecoderInfo) \
  X(SetDeviceMemoryPadding) X(SetPinnedMemoryPadding) \
  X(JpegStateCreate) X(JpegStateDestroy) X(DecoderCreate) X(DecoderDestroy) X(DecoderStateCreate) \
  X(JpegStreamCreate) X(JpegStreamDestroy) X(JpegStreamParse) X(JpegStreamGetChromaSubsampling) \
  X(DecodeParamsCreate) X(DecodeParamsDestroy) X(DecodeParamsSetOutputFormat) \
  X(DecodeParamsSetROI) \
  X(BufferPinnedCreate) X(BufferPinnedDestroy) X(BufferDeviceCreate) X(BufferDeviceDestroy) \
  X(StateAttachPinnedBuffer) X(StateAttachDeviceBuffer) X(DecoderJpegSupported) \
  X(DecodeJpegHost) X(DecodeJpegTransferToDevice) X(DecodeJpegDevice) \
  X(DecodeBatchedSupportedEx) X(DecodeBatchedInitialize) X(DecodeBatchedPreAllocate) \
  X(DecodeBatchedEx)
// clang-format on

namespace feedline::engine {

struct NvjpegLibrary {
  // Returns the same result on every call. Fails if the library is missing or too old.
  static absl::StatusOr<const NvjpegLibrary*> Load();

  std::string description;  // This gives the library's version and its file.

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define FEEDLINE_DECLARE(name) decltype(&nvjpeg##name) name = nullptr;
  FEEDLINE_NVJPEG_FUNCTIONS(FEEDLINE_DECLARE)
#undef FEEDLINE_DECLARE
};

// A failure is kResourceExhausted if memory ran out, else kAborted: nvJPEG may have refused only
// this image, so another decoder is worth a try.
absl::Status CheckNvjpeg(nvjpegStatus_t status, const char* action);

template <typename Handle>
using NvjpegOwner = std::unique_ptr<std::remove_pointer_t<Handle>, nvjpegStatus_t (*)(Handle)>;

// Owns what `create(args..., &handle)` makes.
template <typename Handle, typename Create, typename... Args>
absl::StatusOr<NvjpegOwner<Handle>> NewNvjpeg(nvjpegStatus_t (*destroy)(Handle), Create create,
                                              Args... args) {
  Handle handle = nullptr;
  FEEDLINE_RETURN_IF_ERROR(CheckNvjpeg(create(args..., &handle), "start"));
  return NvjpegOwner<Handle>(handle, destroy);
}

}  // namespace feedline::engine
