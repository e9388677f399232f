#include "ops/readers/tfrecord/example.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <protozero/pbf_reader.hpp>

#include "core/storage/mapping.h"
#include "ops/readers/labels.h"

namespace feedline::engine {
namespace {

using protozero::pbf_reader;
using Wire = protozero::pbf_wire_type;

constexpr std::array<const char*, 4> kKindNames = {"", "string", "float32", "int64"};

std::string_view Bytes(pbf_reader& message) {
  const protozero::data_view view = message.get_view();
  return {view.data(), view.size()};
}

// Calls `visit` with the content of each field that has that number and a length.
template <typename Visit>
void ForEachPart(std::string_view message, uint32_t number, Visit visit) {
  for (pbf_reader reader(message.data(), message.size());
       reader.next(number, Wire::length_delimited);)
    visit(Bytes(reader));
}

template <typename Function>
absl::Status Decoding(Function function) {
  try {
    return function();
  } catch (const protozero::exception& error) {
    return BadData("the record is not a tf.train.Example: ", error.what());
  }
}

template <typename T>
void Append(T number, std::vector<std::byte>& to) {
  to.resize(to.size() + sizeof(number));
  std::memcpy(&to[to.size() - sizeof(number)], &number, sizeof(number));
}

// A list's numbers may be packed or not.
void ReadNumbers(std::string_view list, bool are_floats, std::vector<std::byte>& to) {
  for (pbf_reader reader(list.data(), list.size()); reader.next(1);) {
    const bool is_packed = reader.wire_type() == Wire::length_delimited;
    if (is_packed && are_floats) {
      for (const float number : reader.get_packed_float()) Append(number, to);
    } else if (is_packed) {
      for (const int64_t number : reader.get_packed_int64()) Append(number, to);
    } else if (reader.wire_type() == (are_floats ? Wire::fixed32 : Wire::varint)) {
      are_floats ? Append(reader.get_float(), to) : Append(reader.get_int64(), to);
    } else {
      reader.skip();
    }
  }
}

}  // namespace

absl::StatusOr<Example> ParseExample(std::string_view record) {
  Example example;
  FEEDLINE_RETURN_IF_ERROR(Decoding([&] {
    ForEachPart(record, 1, [&](std::string_view features) {
      ForEachPart(features, 1, [&](std::string_view entry) {
        auto& feature = example.emplace_back();
        ForEachPart(entry, 1, [&](std::string_view key) { feature.first = key; });
        ForEachPart(entry, 2, [&](std::string_view value) { feature.second = value; });
      });
    });
    return absl::OkStatus();
  }));
  return example;
}

std::optional<std::string_view> FindFeature(const Example& example, std::string_view key) {
  const auto found = std::find_if(example.rbegin(), example.rend(),
                                  [&](const auto& entry) { return entry.first == key; });
  return found != example.rend() ? std::optional(found->second) : std::nullopt;
}

std::string ListKeys(const Example& example) {
  Strings keys;
  for (const auto& [key, value] : std::span(example).first(std::min<size_t>(example.size(), 50)))
    keys.push_back(Quote(key));
  std::ranges::sort(keys);
  return keys.empty() ? "none" : absl::StrJoin(keys, ", ");
}

absl::StatusOr<Feature> Feature::Parse(std::string key, const std::string& text,
                                       MissingFeature missing) {
  const auto unreadable = [&] {
    return Invalid(
        "expected a type, a shape and a default, such as \"string\", \"int64[1]=-1\" or "
        "\"float32[?,4]\", got ",
        Quote(text));
  };
  Feature feature;
  feature.key_ = std::move(key);
  feature.missing_ = missing;
  const size_t equals = text.find('=');
  const std::pair<absl::string_view, absl::string_view> parts =
      absl::StrSplit(absl::string_view(text).substr(0, equals), absl::MaxSplits('[', 1));
  const auto* kind =
      std::find(kKindNames.begin() + 1, kKindNames.end(), absl::StripAsciiWhitespace(parts.first));
  absl::string_view extents = absl::StripAsciiWhitespace(parts.second);
  if (kind == kKindNames.end() || (!extents.empty() && !absl::ConsumeSuffix(&extents, "]")))
    return unreadable();
  feature.kind_ = static_cast<Kind>(kind - kKindNames.begin());

  Shape fixed;
  for (const absl::string_view word : absl::StrSplit(extents, ',', absl::SkipWhitespace())) {
    int64_t extent = kVaries;
    const bool varies = feature.shape_.empty() && absl::StripAsciiWhitespace(word) == "?";
    if (!varies && (!absl::SimpleAtoi(word, &extent) || extent < 1)) return unreadable();
    feature.shape_.push_back(extent);
    if (!varies) fixed.push_back(extent);
  }
  if (feature.shape_.size() >= kMaxRank) return unreadable();
  FEEDLINE_RETURN_IF_ERROR(CheckedByteSize(fixed, DType::kInt64).status());
  if (equals != std::string::npos && !feature.varies())
    FEEDLINE_RETURN_IF_ERROR(feature.ReadDefault(text.substr(equals + 1)));
  return feature;
}

absl::Status Feature::ReadDefault(const std::string& text) {
  default_ = kind_ == kStrings ? text : "";
  if (kind_ == kStrings) return absl::OkStatus();
  const std::vector<absl::string_view> words = absl::StrSplit(text, ',');
  for (const absl::string_view word : words) {
    int64_t number = 0;
    if ((words.size() != 1 && std::ssize(words) != Volume(shape_)) ||
        !ParseNumber(word, dtype(), &number)) {
      return Invalid("the default of ", Quote(key_), " must be one ", kKindNames[kind_],
                     " or one for each element, got ", Quote(text));
    }
    default_->append(reinterpret_cast<const char*>(&number), SizeOf(dtype()));
  }
  return absl::OkStatus();
}

bool Feature::IsOptional() const {
  return varies() || (missing_ == MissingFeature::kDefault && default_ && !default_->empty());
}

bool Feature::DefaultIsMarker() const {
  if (!default_) return false;
  if (kind_ == kStrings) return default_->empty();
  for (size_t at = 0; at < default_->size(); at += SizeOf(dtype())) {
    alignas(int64_t) std::array<char, sizeof(int64_t)> element{};
    default_->copy(element.data(), SizeOf(dtype()), at);
    const auto number = LoadAs<double>(element.data(), dtype(), 0);
    if (kind_ == kInts ? number >= 0 : !std::isnan(number)) return false;
  }
  return true;
}

DType Feature::dtype() const {
  return kind_ == kInts ? DType::kInt64 : kind_ == kFloats ? DType::kFloat32 : DType::kUint8;
}

TensorSpec Feature::Spec() const {
  Shape shape = is_one_string() ? Shape() : shape_;
  if (kind_ == kStrings) shape.push_back(kVaries);
  return {dtype(), shape};
}

absl::Status Feature::Read(const Example& example, SourceSample& sample, int output) const {
  Values values;
  const std::optional<std::string_view> feature = FindFeature(example, key_);
  if (feature) FEEDLINE_RETURN_IF_ERROR(Decoding([&] { return Decode(*feature, values); }));
  if (!values.strings.empty() || !values.numbers.empty() || varies())
    return Write(values, sample, output);
  return feature && !default_ ? Write(values, sample, output)
                              : WriteDefault(example, sample, output);
}

absl::Status Feature::WriteDefault(const Example& example, SourceSample& sample, int output) const {
  if (!default_) {
    return BadData("the record has no feature ", Quote(key_), ", and that has no default; it has ",
                   ListKeys(example));
  }
  if (missing_ != MissingFeature::kDefault) {
    const bool is_used = missing_ == MissingFeature::kAuto && DefaultIsMarker();
    absl::Status lack = BadData(
        "the record has no value for the feature ", Quote(key_),
        is_used ? ", and gets its default" : "",
        "; missing_feature_behavior=\"default\" says that the default is meant for such records");
    if (!is_used) return lack;
    sample.Warn(lack);
  }
  Shape shape = Spec().shape;
  if (kind_ == kStrings) shape.back() = std::ssize(*default_);
  FEEDLINE_ASSIGN(std::byte* const out, sample.Allocate(output, shape));
  for (size_t at = 0; at < Volume(shape) * SizeOf(dtype()); at += default_->size()) {
    std::ranges::copy(std::as_bytes(std::span(*default_)), out + at);
  }
  return absl::OkStatus();
}

absl::Status Feature::Decode(std::string_view feature, Values& values) const {
  for (const Kind kind : {kStrings, kFloats, kInts}) {
    bool has_it = false;
    ForEachPart(feature, kind, [&](std::string_view list) {
      has_it |= !list.empty();
      if (kind != kStrings) return ReadNumbers(list, kind == kFloats, values.numbers);
      ForEachPart(list, 1, [&](std::string_view text) { values.strings.push_back(text); });
    });
    if (has_it && kind != kind_)
      return BadData("the feature ", Quote(key_), " holds ", kKindNames[kind], ", not ",
                     kKindNames[kind_]);
  }
  return absl::OkStatus();
}

absl::Status Feature::Write(const Values& values, SourceSample& sample, int output) const {
  const auto count = static_cast<int64_t>(
      kind_ == kStrings ? values.strings.size() : values.numbers.size() / SizeOf(dtype()));
  Shape shape = shape_;
  if (varies()) shape[0] = count / -Volume(shape_);  // kVaries is -1.
  if (Volume(shape) != count) {
    return BadData("the feature ", Quote(key_), " has ", count,
                   " values, which do not make the shape ", ToString(shape_),
                   varies() ? "" : "; for a list, declare a VarLenFeature");
  }
  // Several strings are padded with zeros to the longest.
  size_t longest = 0;
  for (const std::string_view text : values.strings) longest = std::max(longest, text.size());
  if (is_one_string()) shape.clear();
  if (kind_ == kStrings) shape.push_back(static_cast<int64_t>(longest));
  FEEDLINE_ASSIGN(std::byte * out, sample.Allocate(output, shape));
  std::ranges::copy(values.numbers, out);
  for (const std::string_view text : values.strings) {
    if (sample.IsReadIntoSlot(output)) {
      CopyPastCache(std::as_bytes(std::span(text)), out);
    } else {
      std::memcpy(out, text.data(), text.size());
    }
    out = std::fill_n(out + text.size(), longest - text.size(), std::byte{0});
  }
  return absl::OkStatus();
}

}  // namespace feedline::engine
