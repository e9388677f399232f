#pragma once

#include <cstdint>

namespace feedline::engine {

// A rectangle in pixels. It may reach outside its image.
struct Window {
  int64_t x = 0;
  int64_t y = 0;
  int64_t width = 0;
  int64_t height = 0;
};

}  // namespace feedline::engine
