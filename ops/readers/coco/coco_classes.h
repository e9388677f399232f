// The labels of a COCO file's categories.
#pragma once

#include <optional>
#include <vector>

#include "core/schema/arguments.h"
#include "ops/readers/coco/coco_file.h"

namespace feedline::engine {

struct CocoClasses {
  // Returns the arguments that Create reads.
  static std::vector<Arg> Args();
  static absl::StatusOr<CocoClasses> Create(const CocoFile& coco, const Arguments& args);

  // This holds each category's label. A category that is not in class_map has none.
  std::vector<std::optional<int32_t>> labels;
  // The classes are in the order of their labels, and their names are in NFC. Categories that share
  // a name get their ids appended, as in "cat (3)".
  ClassMap classes;
};

}  // namespace feedline::engine
