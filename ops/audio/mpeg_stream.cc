// MPEG audio need not state its length. libsndfile then guesses it from the first frame's bit rate,
// and reads no further than its guess. So mpg123 is called directly, and the frames are counted.
#include <mpg123.h>

#include "ops/audio/sound_headers.h"
#include "ops/audio/sound_stream.h"
#include "ops/framework/cancellation.h"

namespace feedline::engine {
namespace {

absl::Status NotMpeg() { return BadData("the MPEG audio has no whole frame, or is damaged"); }

// An mpg123 decoder over bytes in memory.
class Mpg123 {
 public:
  explicit Mpg123(std::string_view bytes) : cursor_(bytes) {}
  Mpg123(const Mpg123&) = delete;

  absl::Status Open() {
    handle_.reset(mpg123_new(nullptr, nullptr));
    if (handle_ == nullptr) return absl::ResourceExhaustedError("cannot create an MPEG decoder");
    // A decoder that does not know the file's size cannot guess at the sound's length.
    mpg123_param(get(), MPG123_FLAGS,
                 MPG123_QUIET | MPG123_FORCE_FLOAT | MPG123_GAPLESS | MPG123_SKIP_ID3V2 |
                     MPG123_NO_PEEK_END | MPG123_FORCE_SEEKABLE,
                 0);
    mpg123_param(get(), MPG123_RESYNC_LIMIT, -1, 0);
    const auto read = [](void* cursor, void* to, size_t count) -> ssize_t {
      return static_cast<ByteCursor*>(cursor)->Read(to, count);
    };
    const auto seek = [](void* cursor, off_t offset, int whence) -> off_t {
      return static_cast<ByteCursor*>(cursor)->Seek(offset, whence);
    };
    const bool is_open = mpg123_replace_reader_handle(get(), read, seek, nullptr) == MPG123_OK &&
                         mpg123_open_handle(get(), &cursor_) == MPG123_OK;
    return is_open ? absl::OkStatus() : NotMpeg();
  }

  mpg123_handle* get() const { return handle_.get(); }

 private:
  ByteCursor cursor_;
  std::unique_ptr<mpg123_handle, decltype(&mpg123_delete)> handle_{nullptr, mpg123_delete};
};

// What a walk through the MPEG frames finds, without decoding them.
struct MpegSurvey {
  int64_t frames = 0;
  int64_t stated_frames = 0;  // This comes from a Xing or Info frame, and is 0 without one.
  // Bytes that are neither frame nor tag start here. It is 0 if there are none.
  size_t first_gap = 0;
  bool ends_inside_frame = false;
};

absl::StatusOr<MpegSurvey> SurveyMpeg(std::string_view bytes) {
  constexpr size_t kFrameHeader = 4;
  Mpg123 decoder(bytes);
  FEEDLINE_RETURN_IF_ERROR(decoder.Open());
  mpg123_handle* const handle = decoder.get();
  // Without this, the frames that hold only the encoder's delay would be stepped over.
  mpg123_param(handle, MPG123_REMOVE_FLAGS, MPG123_GAPLESS, 0);
  MpegSurvey survey;
  size_t end = 0;
  for (int result = mpg123_framebyframe_next(handle);
       result == MPG123_OK || result == MPG123_NEW_FORMAT;
       result = mpg123_framebyframe_next(handle)) {
    if (IsCancelled()) return absl::CancelledError();
    size_t body_size = 0;
    if (mpg123_framedata(handle, nullptr, nullptr, &body_size) != MPG123_OK) break;
    const auto start = static_cast<size_t>(mpg123_framepos(handle));
    if (survey.frames++ == 0) {
      if (mpg123_length(handle) > 0) survey.stated_frames = mpg123_framelength(handle);
    } else if (result == MPG123_NEW_FORMAT) {
      return BadData("the rate or the number of channels changes at byte ", start,
                     ": the sound is damaged, or joins sounds that differ");
    } else if (start != end && survey.first_gap == 0 && !StartsWithTag(bytes.substr(end))) {
      survey.first_gap = end;
    }
    end = std::min(start + kFrameHeader + body_size, bytes.size());
  }
  if (survey.frames == 0) return NotMpeg();
  // A download that was given its size in advance ends in zeros. Encoders pad with fewer.
  constexpr size_t kMaxPadding = 2048;
  if (survey.first_gap == 0 && bytes.size() - end > kMaxPadding &&
      !StartsWithTag(bytes.substr(end)))
    survey.first_gap = end;
  survey.ends_inside_frame = bytes.substr(end).starts_with('\xFF');

  // Encoders that add no LAME tag disagree on whether the frame with the count is counted.
  long delay = -1;  // NOLINT(google-runtime-int): the library's type.
  mpg123_getstate(handle, MPG123_ENC_DELAY, &delay, nullptr);
  if (delay < 0 && survey.stated_frames == survey.frames + 1 && !survey.ends_inside_frame &&
      survey.first_gap == 0) {
    survey.stated_frames = survey.frames;
  }
  return survey;
}

absl::Status CheckMpegIsWhole(const MpegSurvey& survey, LengthFrom length_from) {
  if (length_from == LengthFrom::kData || survey.frames == survey.stated_frames)
    return absl::OkStatus();
  if (survey.frames < survey.stated_frames)
    return SoundIsCut("it has ", survey.frames, " of ", survey.stated_frames, " MPEG frames");
  if (length_from == LengthFrom::kHeader) return absl::OkStatus();
  if (survey.first_gap != 0) return SoundIsCut("no MPEG frame is at byte ", survey.first_gap);
  return survey.ends_inside_frame ? SoundIsCut("the file ends inside an MPEG frame")
                                  : absl::OkStatus();
}

class MpegStream final : public SoundStream {
 public:
  explicit MpegStream(std::string_view bytes) : decoder_(bytes) {}

  absl::Status Open() {
    FEEDLINE_RETURN_IF_ERROR(decoder_.Open());
    long rate = 0;  // NOLINT(google-runtime-int): the library's type.
    int encoding = 0;
    if (mpg123_getformat(decoder_.get(), &rate, &info_.channels, &encoding) != MPG123_OK ||
        encoding != MPG123_ENC_FLOAT_32 || mpg123_scan(decoder_.get()) != MPG123_OK) {
      return NotMpeg();
    }
    info_.rate = static_cast<int>(rate);
    info_.frames = mpg123_length(decoder_.get());
    return info_.frames < 0 ? NotMpeg() : absl::OkStatus();
  }

  const SoundInfo& info() const override { return info_; }

  absl::Status Read(DType /*dtype*/, void* out) override {
    const size_t frame_bytes = info_.channels * sizeof(float);
    const size_t wanted = info_.frames * frame_bytes;
    size_t done = 0;
    while (done < wanted) {
      if (IsCancelled()) return absl::CancelledError();
      const size_t piece =
          std::min(wanted - done, CancellationCheck::kStepsBetweenChecks * frame_bytes);
      size_t more = 0;
      mpg123_read(decoder_.get(), static_cast<char*>(out) + done, piece, &more);
      done += more;
      if (more < piece) break;
    }
    if (done == wanted) return absl::OkStatus();
    return BadData("the sound is damaged: only ", done / frame_bytes, " of ", info_.frames,
                   " frames decode");
  }

 private:
  Mpg123 decoder_;
  SoundInfo info_;
};

}  // namespace

SoundStreamOr OpenMpeg(std::string_view bytes, const SoundOptions& options) {
  FEEDLINE_ASSIGN(const MpegSurvey survey, SurveyMpeg(bytes));
  FEEDLINE_RETURN_IF_ERROR(CheckMpegIsWhole(survey, options.length_from));
  auto stream = std::make_unique<MpegStream>(bytes);
  FEEDLINE_RETURN_IF_ERROR(stream->Open());
  return stream;
}

}  // namespace feedline::engine
