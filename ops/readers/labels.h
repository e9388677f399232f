// Samples' labels: numbers of one dtype, or the names of classes.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/strings/string_view.h>

#include <span>
#include <string>
#include <vector>

#include "core/order/dataset.h"
#include "core/schema/arguments.h"

namespace feedline::engine {

inline constexpr int kAnyNumberOfLabels = -1;

// Reads a number as people and spreadsheets write it, into one element of `dtype` at `to`. Returns
// false if the text is not a number, or that type cannot hold it.
bool ParseNumber(absl::string_view text, DType dtype, void* to);

// Holds the labels of all samples, packed. It is built by adding a sample's labels, and then ending
// that sample.
class Labels {
 public:
  // Returns the arguments label_dtype, num_labels, named_labels, class_map and class_ids.
  static std::vector<Arg> Args();
  // With `normalizes`, the names of classes are compared, sorted and reported in NFC.
  static absl::StatusOr<Labels> Create(const Arguments& args, int default_count = 1,
                                       bool normalizes = true);
  // Returns the labels of a dataset whose samples have none.
  static Labels None() { return {DType::kInt32, 0}; }

  DType dtype() const { return dtype_; }
  // Returns the number of labels that each sample has, or kAnyNumberOfLabels.
  int count() const { return count_; }
  bool are_names() const { return are_names_; }

  // Adds a label. The text is a class's name if labels are names, and otherwise a number.
  absl::Status AddText(absl::string_view text);
  // Adds a number as a label, even if labels are names.
  absl::Status AddNumber(absl::string_view decimal);
  // Whether a class map was given, and has this class.
  bool IsInClassMap(absl::string_view name) const;
  // Gives the class a label even if no sample has it.
  void DeclareClass(absl::string_view name);
  absl::Status AddClass(absl::string_view name);
  absl::Status EndSample();
  // Numbers the classes in sorted order, unless a class map was given.
  absl::Status Finish();

  // Returns the labels of the samples in `order`, in that order. Call it after Finish.
  Labels Reordered(std::span<const int64_t> order) const;

  std::span<const std::byte> Of(int64_t sample) const;
  const ClassMap& classes() const { return classes_; }
  // Continues `hash` over the labels.
  uint64_t Fingerprint(uint64_t hash) const;

 private:
  Labels(DType dtype, int count) : dtype_(dtype), count_(count) {}

  absl::Status ReadClassMap(const Arguments& args);
  std::string Normalized(absl::string_view name) const;
  void* Grow();

  DType dtype_;
  int count_;
  bool are_names_ = false;
  bool normalizes_ = true;
  std::vector<std::byte> values_;
  // If samples differ in their number of labels, this holds the byte offset at which each one's
  // labels end.
  std::vector<uint64_t> ends_;
  size_t in_sample_ = 0;

  bool has_class_map_ = false;
  ClassMap classes_;
  // Until Finish, these hold each name's place in `classes_`, and that place for each label that is
  // a class.
  absl::flat_hash_map<std::string, int32_t> places_;
  std::vector<int32_t> named_;
};

}  // namespace feedline::engine
