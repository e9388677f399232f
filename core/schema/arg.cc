#include "core/schema/arg.h"

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "core/tensor/dtype.h"

namespace feedline::engine {
namespace {

Arg MakeArg(std::string name, std::string doc, ArgType type, std::string type_name) {
  return {.name = std::move(name),
          .doc = std::move(doc),
          .type = type,
          .type_name = std::move(type_name)};
}

// A string argument with AnyFloat takes numbers, and stores them as decimal text. It is for a list
// that may hold either floats or 64-bit integers, since no one type holds both exactly.
bool HoldsDecimals(const Arg& arg) { return arg.type == ArgType::kString && arg.any_float; }

// The text reads back as `number`, and has a point so that it can be told from an integer.
std::string Decimal(double number) {
  std::array<char, 512> digits{};
  std::string text(
      digits.begin(),
      std::to_chars(digits.begin(), digits.end(), number, std::chars_format::fixed).ptr);
  return std::isfinite(number) && number == std::trunc(number) ? text + ".0" : text;
}

std::string Expected(const Arg& arg) {
  switch (arg.type) {
    case ArgType::kBool:
      return "true or false";
    case ArgType::kInt:
      return "an integer";
    case ArgType::kFloat:
      return "a number";
    case ArgType::kString:
      return HoldsDecimals(arg) ? "a number" : "a string";
    case ArgType::kEnum:
      break;
  }
  return "one of " + absl::StrJoin(arg.choices, ", ",
                                   [](std::string* out, const Choice& c) { *out += c.name; });
}

template <typename Got>
absl::Status Mismatch(const Arg& arg, const Got& got) {
  return Invalid("expected ", Expected(arg), ", got ", got);
}

// Collects the items of a value in the type that its argument stores.
class Collector {
 public:
  explicit Collector(const Arg& arg) : arg_(arg) {}

  absl::Status Add(int64_t number) {
    if (HoldsDecimals(arg_)) return Add(absl::StrCat(number));
    if (arg_.type == ArgType::kFloat) return Add(static_cast<double>(number));
    ints_.push_back(number);
    return arg_.CheckNumber(static_cast<double>(number));
  }

  absl::Status Add(double number) {
    if (HoldsDecimals(arg_)) return Add(Decimal(number));
    FEEDLINE_RETURN_IF_ERROR(arg_.CheckNumber(number));
    if (arg_.type == ArgType::kFloat) {
      floats_.push_back(number);
    } else if (std::abs(number) <= 0x1p53) {
      ints_.push_back(static_cast<int64_t>(number));
    } else {
      return Invalid(number, " is too large");
    }
    return absl::OkStatus();
  }

  absl::Status Add(const std::string& text) {
    if (double number = 0; HoldsDecimals(arg_) && !absl::SimpleAtod(text, &number))
      return Mismatch(arg_, Quote(text));
    if (arg_.type == ArgType::kString) {
      strings_.push_back(text);
      return absl::OkStatus();
    }
    for (const Choice& choice : arg_.choices) {
      if (absl::EqualsIgnoreCase(text, choice.name) ||
          (!text.empty() && absl::EqualsIgnoreCase(text, choice.alias))) {
        return Add(int64_t{choice.number});
      }
    }
    return Mismatch(arg_, Quote(text));
  }

  absl::Status AddUntyped(const std::string& text) {
    if (arg_.type == ArgType::kString || arg_.type == ArgType::kEnum) return Add(text);
    if (int64_t whole = 0; absl::SimpleAtoi(text, &whole)) return Add(whole);
    if (double number = 0; absl::SimpleAtod(text, &number)) return Add(number);
    if (bool truth = false; arg_.type != ArgType::kFloat && absl::SimpleAtob(text, &truth)) {
      return Add(static_cast<int64_t>(truth));
    }
    return Mismatch(arg_, Quote(text));
  }

  absl::StatusOr<Value> Finish() && {
    FEEDLINE_RETURN_IF_ERROR(arg_.CheckCount(ints_.size() + floats_.size() + strings_.size()));
    if (arg_.type == ArgType::kFloat) return Value(std::move(floats_));
    if (arg_.type == ArgType::kString) return Value(std::move(strings_));
    return Value(std::move(ints_));
  }

 private:
  const Arg& arg_;
  Ints ints_;
  Floats floats_;
  Strings strings_;
};

}  // namespace

Arg Arg::Bool(std::string name, std::string doc) {
  return MakeArg(std::move(name), std::move(doc), ArgType::kBool, "bool");
}

Arg Arg::Int(std::string name, std::string doc) {
  return MakeArg(std::move(name), std::move(doc), ArgType::kInt, "int");
}

Arg Arg::Float(std::string name, std::string doc) {
  return MakeArg(std::move(name), std::move(doc), ArgType::kFloat, "float");
}

Arg Arg::String(std::string name, std::string doc) {
  return MakeArg(std::move(name), std::move(doc), ArgType::kString, "str");
}

Arg Arg::Enum(std::string name, std::string type_name, std::vector<Choice> choices,
              std::string doc) {
  Arg arg = MakeArg(std::move(name), std::move(doc), ArgType::kEnum, std::move(type_name));
  arg.choices = std::move(choices);
  return arg;
}

Arg Arg::Word(std::string name, const Strings& words, std::string doc) {
  std::vector<Choice> choices;
  for (const std::string& word : words) choices.push_back({static_cast<int>(choices.size()), word});
  return Enum(std::move(name), "str", std::move(choices), std::move(doc)).Default(0);
}

Arg Arg::DataType(std::string name, std::string doc) {
  std::vector<Choice> choices;
  choices.reserve(kDTypes.size());
  for (const DType dtype : kDTypes)
    choices.push_back(
        {static_cast<int>(dtype), Name(dtype), dtype == DType::kFloat32 ? "float" : ""});
  return Enum(std::move(name), "DALIDataType", std::move(choices), std::move(doc));
}

Arg Arg::List(size_t min, size_t max) && {
  is_list = true;
  min_count = min;
  max_count = max;
  return std::move(*this);
}

Arg Arg::Default(double number) && { return std::move(*this).Default(Value(Floats{number})); }

Arg Arg::Default(const Value& value) && {
  default_value = Coerce(value).value();  // A default that does not fit is our own bug.
  return std::move(*this);
}

Arg Arg::Range(double min, double max) && {
  range = {min, max};
  return std::move(*this);
}

Arg Arg::AnyFloat() && {
  any_float = true;
  type_name = "float";
  return std::move(*this);
}

Arg Arg::Required() && {
  required = true;
  return std::move(*this);
}

Arg Arg::PerSample() && {
  per_sample = true;
  return std::move(*this);
}

Arg Arg::Ignored() && {
  ignored = true;
  return std::move(*this);
}

Arg Arg::OnlyDefault(std::string reason) && {
  doc = absl::StrCat("Only the default is accepted: ", reason, ".");
  unsupported = std::move(reason);
  return std::move(*this);
}

Arg Arg::AsMapping(std::string keys, std::string values) && {
  mapping_keys = std::move(keys);
  mapping_values = std::move(values);
  return std::move(*this);
}

Arg Arg::InRowsOf(std::string length) && {
  row_length = std::move(length);
  return std::move(*this);
}

absl::Status Arg::CheckCount(size_t count) const {
  if (count >= min_count && count <= max_count) return absl::OkStatus();
  if (!is_list) return Mismatch(*this, absl::StrCat(count, " values"));
  const std::string wanted = min_count == max_count   ? absl::StrCat(min_count)
                             : max_count == kAnyCount ? absl::StrCat(min_count, " or more")
                                                      : absl::StrCat(min_count, " to ", max_count);
  return Invalid("expected ", wanted, " values, got ", count);
}

absl::Status Arg::CheckNumber(double number) const {
  const auto is_chosen = [&](const Choice& choice) { return choice.number == number; };
  const bool fits = type == ArgType::kFloat ? any_float || std::isfinite(number)
                    : type == ArgType::kInt ? std::isfinite(number) && number == std::trunc(number)
                    : type == ArgType::kBool
                        ? number == 0 || number == 1
                        : std::any_of(choices.begin(), choices.end(), is_chosen);
  if (!fits) return Mismatch(*this, number);
  if (range && (number < range->first || number > range->second)) {
    return Invalid(absl::StrFormat("must be from %.15g to %.15g, got %.15g", range->first,
                                   range->second, number));
  }
  return absl::OkStatus();
}

absl::StatusOr<Value> Arg::Coerce(const Value& value) const {
  Collector collector(*this);
  const auto add_all = [&](const auto& items) -> absl::Status {
    if constexpr (std::is_same_v<decltype(items), const Untyped&>) {
      for (const auto& item : items.items) FEEDLINE_RETURN_IF_ERROR(collector.AddUntyped(item));
    } else {
      for (const auto& item : items) FEEDLINE_RETURN_IF_ERROR(collector.Add(item));
    }
    return absl::OkStatus();
  };
  FEEDLINE_RETURN_IF_ERROR(std::visit(add_all, value));
  return std::move(collector).Finish();
}

std::string Arg::DefaultText() const {
  if (!default_value) return "";
  Strings items;
  if (const auto* floats = std::get_if<Floats>(&*default_value)) {
    for (const double number : *floats) items.push_back(absl::StrCat(number));
  } else if (const auto* strings = std::get_if<Strings>(&*default_value)) {
    for (const std::string& text : *strings) items.push_back(Quote(text));
  } else {
    for (const int64_t number : std::get<Ints>(*default_value)) {
      std::string text = type != ArgType::kBool ? absl::StrCat(number) : number ? "true" : "false";
      for (const Choice& choice : choices) {
        if (choice.number == number) text = choice.name;
      }
      items.push_back(text);
    }
  }
  return is_list ? absl::StrCat("[", absl::StrJoin(items, ", "), "]") : items.front();
}

}  // namespace feedline::engine
