// Unicode has two ways to write most accented letters, Hangul and voiced kana. macOS often stores
// the decomposed one (NFD), and nearly everything else the composed one (NFC).
#pragma once

#include <string>
#include <string_view>

namespace feedline::engine {

// Returns `text` in NFC, or unchanged if it is not UTF-8.
std::string ToNfc(std::string_view text);

// Whether the NFC and the NFD of `text` differ.
bool HasTwoUnicodeForms(std::string_view text);

}  // namespace feedline::engine
