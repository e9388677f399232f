#pragma once

#include <string>

#include "feedline/feedline.h"

namespace feedline::cli {

// Writes up to 64 samples of the batch's first image output as a grid in a PNG file. Types other
// than uint8 are stretched over the full range, channel by channel, which undoes normalisation.
void WritePreview(const Batch& batch, const std::string& path);

}  // namespace feedline::cli
