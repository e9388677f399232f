// An Ogg file may be a chain of links, each of which is a whole stream with headers of its own.
// libsndfile reads only the first.
#pragma once

#include <string_view>
#include <vector>

#include "ops/audio/sound_stream.h"

namespace feedline::engine {

// Returns at least one link. Fails if a page is damaged, or a link is cut short.
absl::StatusOr<std::vector<std::string_view>> SplitOggLinks(std::string_view file,
                                                            LengthFrom length_from);

// libsndfile 1.2 leaks 6 kB each time that it refuses Vorbis headers, so it must not see bad ones.
absl::Status CheckVorbisHeaders(std::string_view link);

}  // namespace feedline::engine
