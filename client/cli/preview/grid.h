// Writes small images with captions into one PNG file.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace feedline::cli {

struct Cell {
  int64_t height = 0;
  int64_t width = 0;
  std::vector<uint8_t> pixels;  // These are RGB, in the layout HWC.
  // Each label is a line of the caption, and the file's name is the last. All are printable UTF-8.
  std::vector<std::string> labels;
  std::string path;
};

// Writes the file, and says so on standard output. Captions that have characters which the font
// lacks are printed there too. It throws if there are no cells.
void WriteGrid(const std::vector<Cell>& cells, const std::string& path);

}  // namespace feedline::cli
