// Lets the sample cache keep a decoded image for an operator that returns only a window of it.
#pragma once

#include <string>

#include "core/schema/sample.h"

namespace feedline::engine {

// Describes an operator whose one output is a window of an image in the layout HWC, and that image
// depends only on the bytes of input 0. Thread-safe.
class WholeImage {
 public:
  // Returns text that is equal only for operators that make the same image from the same bytes.
  virtual std::string Identity() const = 0;
  // Whether the operator checks the image against something that it knows of the sample. Then its
  // output is not a function of its inputs, even if nothing in it is random.
  virtual bool checks_sample() const = 0;
  // Whether running the operator as usual would now make later runs quicker, as building an index
  // does. The cache leaves such a sample for its next visit.
  virtual bool IsFirstVisit(const CpuSample& sample) const = 0;

  // Makes the image in the sample's scratch memory. It fails with kOutOfRange if the image takes
  // over `max_bytes`, and otherwise if the operator would fail or warn for any window of it.
  virtual absl::StatusOr<TensorView> Make(CpuSample& sample, size_t max_bytes) const = 0;
  // Returns the window that the operator would return. Input 0 may have no data.
  virtual absl::StatusOr<Window> WindowOf(const Sample& sample, const Shape& whole) const = 0;

 protected:
  ~WholeImage() = default;
};

}  // namespace feedline::engine
