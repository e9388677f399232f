// What padding and erased regions hold.
#pragma once

#include <algorithm>

#include "core/tensor/dtype.h"

namespace feedline::engine {

// One value for all channels, or one for each.
struct PerChannel {
  static constexpr int kMax = 16;

  FEEDLINE_HOST_DEVICE float operator[](int64_t channel) const {
    return values[count == 1 ? 0 : channel];
  }

  int count = 1;
  float values[kMax] = {};
};

struct Fill {
  FEEDLINE_HOST_DEVICE float At(int64_t element) const {
    return values.values[element / stride % values.count];
  }

  // Fills `count` elements of a tensor, from `first` on.
  void Write(void* tensor, DType dtype, int64_t first, int64_t count) const {
    VisitDType(dtype, [&](auto zero) {
      using T = decltype(zero);
      T* const to = static_cast<T*>(tensor) + first;
      // The values repeat after `period`, so the rest is copied from what is written.
      const int64_t period = std::min(values.count == 1 ? 1 : stride * values.count, count);
      for (int64_t i = 0; i < period; ++i) to[i] = Convert<T>(At(first + i));
      for (int64_t done = period; done < count; done *= 2)
        std::copy_n(to, std::min(done, count - done), to + done);
    });
  }

  PerChannel values;
  int64_t stride = 1;  // This is the distance in elements from one channel to the next.
};

}  // namespace feedline::engine
