// An encoded sound in memory, of any kind. It is read whole, or it fails.
#pragma once

#include <span>

#include "ops/audio/sound_stream.h"

namespace feedline::engine {

// `file` must outlive the result.
SoundStreamOr OpenSoundFile(std::span<const uint8_t> file, const SoundOptions& options);

// Returns an estimate of the memory that the file's decoder holds while it is open.
size_t SoundDecoderBytes(std::span<const uint8_t> file);

}  // namespace feedline::engine
