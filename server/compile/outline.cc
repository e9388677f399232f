#include "server/compile/outline.h"

#include <absl/container/flat_hash_map.h>
#include <absl/hash/hash.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/types/span.h>

#include <algorithm>

#include "core/schema/schema.h"

namespace feedline::engine {
namespace {

constexpr size_t kMaxItemsShown = 6;
constexpr size_t kMaxBytesShown = 48;
// A longer list, such as one of files, is hashed as it was given, because coercing would copy it.
constexpr size_t kMaxItemsCoerced = 1024;

absl::Span<const std::string> ItemsOf(const Untyped& value) { return value.items; }
template <typename Item>
absl::Span<const Item> ItemsOf(const std::vector<Item>& value) {
  return value;
}

std::string ShowItem(const Arg& arg, int64_t number) {
  if (arg.type == ArgType::kBool) return number != 0 ? "true" : "false";
  const auto choice = std::ranges::find(arg.choices, number, &Choice::number);
  return choice == arg.choices.end() ? absl::StrCat(number) : choice->name;
}

std::string ShowItem(const Arg& /*arg*/, double number) { return absl::StrFormat("%.9g", number); }

// Paths tend to differ at their ends, so a long text keeps its end.
std::string ShowItem(const Arg& /*arg*/, const std::string& text) {
  if (text.size() <= kMaxBytesShown) return Quote(text);
  size_t start = text.size() - kMaxBytesShown;
  while (start < text.size() && (text[start] & 0xC0) == 0x80) ++start;  // Keep characters whole.
  return Quote("..." + text.substr(start));
}

ArgumentOutline OutlineValue(const Arg& arg, const Value& value) {
  const auto outline = [&](const auto& list) {
    const auto items = ItemsOf(list);
    std::string text;
    for (size_t i = 0; i < std::min(items.size(), kMaxItemsShown); ++i)
      absl::StrAppend(&text, i == 0 ? "" : ", ", ShowItem(arg, items[i]));
    if (items.size() > kMaxItemsShown) absl::StrAppend(&text, ", ... ", items.size(), " in all");
    return ArgumentOutline{absl::HashOf(items), items.size() == 1 ? text : "[" + text + "]"};
  };
  return std::visit(outline, value);
}

// A spec gives text where Python gives numbers, and the two must compare as equal.
ArgumentOutline OutlineArgument(const Arg& arg, const Value& given) {
  if (std::visit([](const auto& list) { return ItemsOf(list).size(); }, given) > kMaxItemsCoerced)
    return OutlineValue(arg, given);
  const absl::StatusOr<Value> coerced = arg.Coerce(given);
  return OutlineValue(arg, coerced.ok() ? *coerced : given);
}

void OutlineArguments(const OpDef& def, OperatorOutline& op) {
  const std::vector<Arg>& declared = AllSchemas().at(def.type).args;
  for (const auto& [name, value] : def.arguments) {
    const auto arg = std::ranges::find(declared, name, &Arg::name);
    if (arg != declared.end() && !arg->ignored && name != "preserve")
      op.arguments[name] = OutlineArgument(*arg, value);
  }
  for (const auto& [name, edge] : def.argument_inputs) op.arguments[name] = {0, "a data node"};
}

}  // namespace

GraphOutline OutlineOf(const OpGraph& graph, const VerifiedGraph& verified) {
  absl::flat_hash_map<std::string, const OpDef*> given;
  for (const OpGraph::OpNode& node : graph.operators()) given[node.def.name] = &node.def;
  GraphOutline outline;
  outline.reserve(verified.operators.size());
  for (const VerifiedOp& op : verified.operators) {
    outline.push_back({op.name, op.type, op.kind, op.stage, op.arguments, {}});
    // The verifier adds gates and copies, which the client did not give.
    if (const auto found = given.find(op.name); found != given.end())
      OutlineArguments(*found->second, outline.back());
  }
  return outline;
}

}  // namespace feedline::engine
