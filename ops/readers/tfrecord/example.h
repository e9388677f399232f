// The features of a tf.train.Example, read in place.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/schema/sample.h"

namespace feedline::engine {

// Each feature's key and its encoded Feature message, which point into the record.
using Example = std::vector<std::pair<std::string_view, std::string_view>>;

absl::StatusOr<Example> ParseExample(std::string_view record);
// Returns the last feature with that key, since the last one wins in protobuf's maps.
std::optional<std::string_view> FindFeature(const Example& example, std::string_view key);
// Lists the keys for a message, such as "\"a\", \"b\"".
std::string ListKeys(const Example& example);

// Says what happens if a record lacks a feature of fixed length. kAuto gives the default only if
// that cannot pass for data, and reports it.
enum class MissingFeature { kAuto, kDefault, kError };

// What a pipeline asks of one feature.
class Feature {
 public:
  // `text` is a type, "string", "int64" or "float32"; optionally a shape whose first extent may be
  // "?", such as "[?,4]"; and optionally "=" and a default.
  static absl::StatusOr<Feature> Parse(std::string key, const std::string& text,
                                       MissingFeature missing);

  const std::string& key() const { return key_; }
  // Whether it could be intended that no record of the dataset has this feature.
  bool IsOptional() const;
  TensorSpec Spec() const;
  absl::Status Read(const Example& example, SourceSample& sample, int output) const;

 private:
  // The values are the field numbers in the tf.train.Feature message.
  enum Kind { kStrings = 1, kFloats = 2, kInts = 3 };
  struct Values {
    std::vector<std::string_view> strings;
    std::vector<std::byte> numbers;
  };

  bool varies() const { return !shape_.empty() && shape_[0] == kVaries; }
  bool is_one_string() const { return kind_ == kStrings && !varies() && Volume(shape_) == 1; }
  DType dtype() const;
  absl::Status ReadDefault(const std::string& text);
  // Whether the default is empty, or all NaN, or all negative integers.
  bool DefaultIsMarker() const;
  absl::Status WriteDefault(const Example& example, SourceSample& sample, int output) const;
  absl::Status Decode(std::string_view feature, Values& values) const;
  absl::Status Write(const Values& values, SourceSample& sample, int output) const;

  std::string key_;
  Kind kind_ = kStrings;
  Shape shape_;
  MissingFeature missing_ = MissingFeature::kAuto;
  // The default is a string, or numbers: one for all elements, or one for each.
  std::optional<std::string> default_;
};

}  // namespace feedline::engine
