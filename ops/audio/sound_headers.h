// The lengths that the headers of sound files state. libsndfile does not report them: it gives the
// lesser of what the header says and what is there, so a cut file would pass for a whole one.
#pragma once

#include <optional>
#include <string_view>

#include "ops/audio/sound_stream.h"

namespace feedline::engine {

// Returns what follows any ID3v2 tags at the start.
std::string_view WithoutId3Tags(std::string_view file);
// Whether an ID3, APE or Lyrics3 tag starts here.
bool StartsWithTag(std::string_view bytes);

// Where the sound lies in a WAV, RF64, W64, AIFF, 8SVX, CAF or AU file.
struct SoundData {
  std::string_view bytes;
  // This corrects the size in the header, if that is not the size of `bytes`.
  HeaderPatch patch;
  bool is_mpeg = false;
};

// Returns nothing for a file of another kind, or one in which no sound can be found. Fails if the
// header and the data disagree, and `length_from` does not settle it.
absl::StatusOr<std::optional<SoundData>> FindSoundData(std::string_view file,
                                                       LengthFrom length_from);

// The number of frames that a FLAC file states, which is 0 if unknown, and a patch that hides it.
struct FlacLength {
  int64_t frames = 0;
  HeaderPatch patch;
};
std::optional<FlacLength> FindFlacLength(std::string_view file);

// Checks the length in the header of the remaining containers, which libsndfile reads to the end
// whatever their headers say. `container` is libsndfile's SF_FORMAT_* number, and `frames` is how
// many frames it has found.
absl::Status CheckStatedLength(std::string_view file, int container, int64_t frames,
                               LengthFrom length_from);

}  // namespace feedline::engine
