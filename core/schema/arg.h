// The schema of one argument: the single source of its checks and its documentation.
#pragma once

#include <limits>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/base/status.h"
#include "core/graph/value.h"

namespace feedline::engine {

enum class ArgType { kBool, kInt, kFloat, kString, kEnum };

struct Choice {
  int number;
  std::string name;
  std::string alias;  // This is another spelling of the name, or empty.
};

// An Arg is written as a chain of calls:
//   Arg::Float("scale", "What it does.").Default(1).Range(0, 9).PerSample()
struct Arg {
  static constexpr size_t kAnyCount = std::numeric_limits<size_t>::max();

  static Arg Bool(std::string name, std::string doc = "");
  static Arg Int(std::string name, std::string doc = "");
  static Arg Float(std::string name, std::string doc = "");
  static Arg String(std::string name, std::string doc = "");
  // Declares an argument that is given by name or by number. `type_name` is a Python enumeration in
  // feedline.types.
  static Arg Enum(std::string name, std::string type_name, std::vector<Choice> choices,
                  std::string doc = "");
  // Declares an argument that is one of `words`, which are numbered from 0. The first is the
  // default.
  static Arg Word(std::string name, const Strings& words, std::string doc);
  static Arg DataType(std::string name, std::string doc);

  Arg List(size_t min = 0, size_t max = kAnyCount) &&;
  Arg Default(double number) &&;
  Arg Default(const Value& value) &&;
  Arg Range(double min, double max) &&;
  // Allows infinities and NaN.
  Arg AnyFloat() &&;
  Arg Required() &&;
  // Allows an argument input, which gives the argument a value for each sample.
  Arg PerSample() &&;
  // Marks an argument that is accepted only for compatibility with DALI, where it tunes only
  // internals.
  Arg Ignored() &&;
  // Marks a DALI argument whose effect we lack. Any value but the default is refused with `reason`.
  Arg OnlyDefault(std::string reason) &&;
  // Lets a client's language give a dictionary for this list. Its keys go to the argument `keys`
  // and its values to the argument `values`, one of which is this one.
  Arg AsMapping(std::string keys, std::string values) &&;
  // Lets a client's language give a list of rows for this flat list. The length of a row is then
  // the default of the argument `length`.
  Arg InRowsOf(std::string length) &&;

  // Returns `value` as Floats for kFloat, Strings for kString and otherwise Ints. Refuses any
  // conversion that would lose something.
  absl::StatusOr<Value> Coerce(const Value& value) const;
  absl::Status CheckCount(size_t count) const;
  absl::Status CheckNumber(double number) const;
  // Returns the default as it would be written in a spec.
  std::string DefaultText() const;

  std::string name;
  std::string doc;
  ArgType type = ArgType::kInt;
  std::string type_name;
  std::vector<Choice> choices;
  bool is_list = false;
  size_t min_count = 1;
  size_t max_count = 1;
  std::optional<Value> default_value;
  std::optional<std::pair<double, double>> range;
  bool any_float = false;
  bool required = false;
  bool per_sample = false;
  bool ignored = false;
  std::string unsupported;
  std::string mapping_keys;
  std::string mapping_values;
  std::string row_length;
};

}  // namespace feedline::engine
