#include "ops/readers/labels.h"

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <xxhash.h>

#include <algorithm>
#include <cmath>

#include "ops/readers/unicode.h"

namespace feedline::engine {
namespace {

// Stores `number` at `to`, and returns whether nothing was lost but a float's rounding.
template <typename Number>
bool StoreExactly(Number number, DType dtype, void* to) {
  StoreFrom(number, to, dtype, 0);
  if (!IsInteger(dtype) && dtype != DType::kBool) {
    return std::isfinite(LoadAs<double>(to, dtype, 0)) ==
           std::isfinite(static_cast<double>(number));
  }
  return LoadAs<Number>(to, dtype, 0) == number;
}

}  // namespace

bool ParseNumber(absl::string_view text, DType dtype, void* to) {
  if (int64_t integer = 0; absl::SimpleAtoi(text, &integer))
    return StoreExactly(integer, dtype, to);
  if (uint64_t large = 0; absl::SimpleAtoi(text, &large)) return StoreExactly(large, dtype, to);
  double number = absl::EqualsIgnoreCase(text, "true") ? 1 : 0;
  if (number == 0 && !absl::EqualsIgnoreCase(text, "false") && !absl::SimpleAtod(text, &number))
    return false;
  // An integer that has been a float, or that a spreadsheet wrote with an exponent, may have lost
  // digits.
  const bool may_be_rounded =
      std::abs(number) >= 0x1p53 ||
      (std::abs(number) >= 1e6 && text.find_first_of("eE") != absl::string_view::npos);
  return !(IsInteger(dtype) && may_be_rounded) && StoreExactly(number, dtype, to);
}

std::vector<Arg> Labels::Args() {
  return {
      Arg::DataType("label_dtype", "Type of the labels; by default int32."),
      Arg::Int("num_labels",
               "Number of labels for each sample; by default 1. -1 allows any number.")
          .Range(-1, 1 << 20),
      Arg::Bool("named_labels",
                "Labels in the file are names of classes, which are numbered in sorted order.")
          .Default(0),
      Arg::String("class_map",
                  "The classes' names, in the order of their labels. Python also takes the dict "
                  "that `Pipeline.class_map` returns. Implies `named_labels`.")
          .List(1)
          .AsMapping("class_map", "class_ids"),
      Arg::Int("class_ids", "Label of each name in `class_map`; by default the name's index there.")
          .List(1),
  };
}

absl::StatusOr<Labels> Labels::Create(const Arguments& args, int default_count, bool normalizes) {
  Labels labels(args.DTypeOr("label_dtype", DType::kInt32),
                args.Has("num_labels") ? static_cast<int>(args.Int("num_labels")) : default_count);
  labels.normalizes_ = normalizes;
  labels.are_names_ = args.Bool("named_labels") || args.Has("class_map");
  if (args.Has("class_map")) {
    FEEDLINE_RETURN_IF_ERROR(labels.ReadClassMap(args));
  } else if (args.Has("class_ids")) {
    return InArgument(Invalid("needs class_map"), "class_ids");
  }
  return labels;
}

absl::Status Labels::ReadClassMap(const Arguments& args) {
  const Strings& names = args.StringList("class_map");
  const Ints* ids = args.Has("class_ids") ? &args.IntList("class_ids") : nullptr;
  if (ids != nullptr && ids->size() != names.size()) {
    return InArgument(Invalid("has ", ids->size(), " values for ", names.size(), " classes"),
                      "class_ids");
  }
  for (size_t i = 0; i < names.size(); ++i) {
    const std::string name = Normalized(names[i]);
    if (!places_.emplace(name, i).second)
      return InArgument(Invalid("has ", Quote(name), " twice"), "class_map");
    classes_.emplace_back(name, ids != nullptr ? (*ids)[i] : i);
  }
  has_class_map_ = true;
  return absl::OkStatus();
}

std::string Labels::Normalized(absl::string_view name) const {
  return normalizes_ ? ToNfc({name.data(), name.size()}) : std::string(name);
}

void* Labels::Grow() {
  ++in_sample_;
  values_.resize(values_.size() + SizeOf(dtype_));
  return &values_[values_.size() - SizeOf(dtype_)];
}

absl::Status Labels::AddText(absl::string_view text) {
  if (are_names_) return AddClass(text);
  if (ParseNumber(text, dtype_, Grow())) return absl::OkStatus();
  double number = 0;
  return Invalid("expected ", IsInteger(dtype_) ? "an integer" : "a number as", " label that fits ",
                 Name(dtype_), ", got ", Quote(std::string(text)),
                 ParseNumber(text, DType::kFloat64, &number)
                     ? "; set label_dtype"
                     : "; for names of classes, set named_labels");
}

absl::Status Labels::AddNumber(absl::string_view decimal) {
  if (ParseNumber(decimal, dtype_, Grow())) return absl::OkStatus();
  return Invalid("the label ", decimal, " does not fit ", Name(dtype_),
                 " exactly; set label_dtype");
}

bool Labels::IsInClassMap(absl::string_view name) const {
  return has_class_map_ && places_.contains(Normalized(name));
}

void Labels::DeclareClass(absl::string_view name) {
  if (has_class_map_) return;
  const auto [place, is_new] = places_.emplace(Normalized(name), classes_.size());
  if (is_new) classes_.emplace_back(place->first, 0);
}

absl::Status Labels::AddClass(absl::string_view name) {
  if (name.empty()) return Invalid("the name of the class is empty");
  // Most names have been seen before, and are in their normal form already.
  auto found = places_.find(name);
  if (found == places_.end()) {
    DeclareClass(name);
    found = places_.find(Normalized(name));
  }
  if (found == places_.end())
    return Invalid("the class ", Quote(std::string(name)), " is not in class_map");
  named_.push_back(found->second);
  Grow();
  return absl::OkStatus();
}

absl::Status Labels::EndSample() {
  const size_t added = std::exchange(in_sample_, 0);
  if (count_ == kAnyNumberOfLabels) {
    ends_.push_back(values_.size());
  } else if (std::cmp_not_equal(added, count_)) {
    return Invalid("expected ", count_, count_ == 1 ? " label" : " labels", ", got ", added,
                   "; set num_labels");
  }
  return absl::OkStatus();
}

absl::Status Labels::Finish() {
  if (!has_class_map_) {
    std::vector<ClassMap::value_type*> sorted;
    sorted.reserve(classes_.size());
    for (auto& entry : classes_) sorted.push_back(&entry);
    std::ranges::sort(sorted, [](const auto* a, const auto* b) { return a->first < b->first; });
    for (size_t i = 0; i < sorted.size(); ++i) sorted[i]->second = static_cast<int64_t>(i);
  }
  for (size_t i = 0; i < named_.size(); ++i) {
    const auto& [name, label] = classes_[named_[i]];
    if (StoreExactly(label, dtype_, &values_[i * SizeOf(dtype_)])) continue;
    return Invalid("the label of ", Quote(name), ", ", label, ", does not fit ", Name(dtype_));
  }
  std::ranges::sort(classes_, {},
                    [](const auto& entry) { return std::tie(entry.second, entry.first); });
  places_ = {};
  named_ = std::vector<int32_t>();
  return absl::OkStatus();
}

Labels Labels::Reordered(std::span<const int64_t> order) const {
  Labels reordered = *this;
  reordered.values_.clear();
  reordered.ends_.clear();
  for (const int64_t sample : order) {
    std::ranges::copy(Of(sample), std::back_inserter(reordered.values_));
    if (count_ == kAnyNumberOfLabels) reordered.ends_.push_back(reordered.values_.size());
  }
  return reordered;
}

std::span<const std::byte> Labels::Of(int64_t sample) const {
  if (count_ != kAnyNumberOfLabels)
    return std::span(values_).subspan(sample * count_ * SizeOf(dtype_), count_ * SizeOf(dtype_));
  const size_t start = sample == 0 ? 0 : ends_[sample - 1];
  return std::span(values_).subspan(start, ends_[sample] - start);
}

uint64_t Labels::Fingerprint(uint64_t hash) const {
  hash = XXH3_64bits_withSeed(values_.data(), values_.size(), hash);
  return ends_.empty() ? hash
                       : XXH3_64bits_withSeed(ends_.data(), ends_.size() * sizeof(ends_[0]), hash);
}

}  // namespace feedline::engine
