// A small bitmap font, so that a preview's captions need no font file and no library.
#pragma once

#include <string>
#include <string_view>

namespace feedline::cli {

// These are in pixels, and include the space between characters and between lines.
inline constexpr int kGlyphWidth = 6;
inline constexpr int kGlyphHeight = 11;
// The font has printable ASCII, and this box, which stands for any other character.
inline constexpr char kMissingGlyph = '\x7f';

// Returns a glyph for each character of `text`, which must be UTF-8. Letters lose their accents.
std::string ToGlyphs(std::string_view text);
// Whether that pixel of the glyph is set. `x` and `y` count from the glyph's top left corner.
bool HasInk(char glyph, int x, int y);

}  // namespace feedline::cli
