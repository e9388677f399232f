#include "ops/audio/sound_file.h"

#define OV_EXCLUDE_STATIC_CALLBACKS
#include <vorbis/vorbisfile.h>

#include <algorithm>
#include <string_view>

namespace feedline::engine {
namespace {

absl::Status CutShort(int64_t frames, int64_t promised) {
  return BadData("the sound is cut short or damaged: it has ", frames, " of ", promised, " frames");
}

// libsndfile 1.2 leaks 6 kB each time that it refuses Vorbis headers, so it must not see bad ones.
bool HasBadVorbisHeaders(std::span<const uint8_t> bytes) {
  // By the format, the first page holds the first header and nothing else.
  constexpr size_t kSegmentCount = 26, kFirstHeader = 28;
  std::string_view rest(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  if (!rest.starts_with("OggS")) return false;
  const size_t found = rest.find("\1vorbis");
  if (found == std::string_view::npos) return false;
  if (found != kFirstHeader || rest[kSegmentCount] != 1) return true;
  const auto read = [](void* to, size_t size, size_t count, void* source) {
    auto& left = *static_cast<std::string_view*>(source);
    const size_t copied = left.copy(static_cast<char*>(to), size * count);
    left.remove_prefix(copied);
    return copied / size;
  };
  OggVorbis_File file;
  if (ov_test_callbacks(&rest, &file, nullptr, 0, {.read_func = read}) != 0) return true;
  ov_clear(&file);
  return false;
}

}  // namespace

absl::Status SoundFile::Open() {
  if (HasBadVorbisHeaders(bytes_)) return BadData("the Vorbis headers are cut short or damaged");
  static constexpr auto kOwn = [](void* self) -> SoundFile& {
    return *static_cast<SoundFile*>(self);
  };
  SF_VIRTUAL_IO io{
      .get_filelen = [](void* self) -> sf_count_t { return std::ssize(kOwn(self).bytes_); },
      .seek = [](sf_count_t offset, int whence, void* self) -> sf_count_t {
        SoundFile& file = kOwn(self);
        const sf_count_t size = std::ssize(file.bytes_);
        const sf_count_t base = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? file.place_ : size;
        return file.place_ = base + std::clamp(offset, -base, size - base);
      },
      .read = [](void* to, sf_count_t count, void* self) -> sf_count_t {
        SoundFile& file = kOwn(self);
        count = std::clamp<sf_count_t>(count, 0, std::ssize(file.bytes_) - file.place_);
        std::copy_n(file.bytes_.begin() + file.place_, count, static_cast<uint8_t*>(to));
        file.place_ += count;
        return count;
      },
      .tell = [](void* self) { return kOwn(self).place_; }};
  file_.reset(sf_open_virtual(&io, SFM_READ, &info_, this));
  // The library keeps its reason in a global, which another thread may have overwritten.
  if (file_ == nullptr || info_.channels < 1 || info_.samplerate < 1) {
    return BadData(bytes_.empty() ? "the file is empty"
                                  : "not a WAV, FLAC or Ogg file, or its header is damaged");
  }
  const int64_t promised = FramesInWavHeader();
  return promised > info_.frames ? CutShort(info_.frames, promised) : absl::OkStatus();
}

int64_t SoundFile::FramesInWavHeader() const {
  // A program that writes to a pipe cannot go back, and leaves a size of this or more.
  constexpr uint32_t kUnknownSize = 0x7ffff000;
  const int container = info_.format & SF_FORMAT_TYPEMASK;
  const int coding = info_.format & SF_FORMAT_SUBMASK;
  if (container != SF_FORMAT_WAV && container != SF_FORMAT_WAVEX) return 0;
  if (!HoldsIntegers() && coding != SF_FORMAT_FLOAT && coding != SF_FORMAT_DOUBLE) return 0;
  SF_CHUNK_INFO chunk{.id = "data", .id_size = 4};
  const SF_CHUNK_ITERATOR* const found = sf_get_chunk_iterator(file_.get(), &chunk);
  if (found == nullptr || sf_get_chunk_size(found, &chunk) != SF_ERR_NO_ERROR) return 0;
  const int frame_bytes = sf_current_byterate(file_.get()) / info_.samplerate;
  return chunk.datalen < kUnknownSize && frame_bytes > 0 ? chunk.datalen / frame_bytes : 0;
}

bool SoundFile::HoldsIntegers() const {
  const int coding = info_.format & SF_FORMAT_SUBMASK;
  return coding <= SF_FORMAT_PCM_U8 || coding == SF_FORMAT_ULAW || coding == SF_FORMAT_ALAW;
}

absl::Status SoundFile::Read(DType dtype, void* out) {
  SNDFILE* const file = file_.get();
  const sf_count_t frames =
      dtype == DType::kInt16   ? sf_readf_short(file, static_cast<int16_t*>(out), info_.frames)
      : dtype == DType::kInt32 ? sf_readf_int(file, static_cast<int32_t*>(out), info_.frames)
                               : sf_readf_float(file, static_cast<float*>(out), info_.frames);
  if (sf_error(file) != SF_ERR_NO_ERROR)
    return BadData("the sound is damaged: ", sf_strerror(file));
  return frames == info_.frames ? absl::OkStatus() : CutShort(frames, info_.frames);
}

}  // namespace feedline::engine
