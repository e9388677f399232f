#include "ops/readers/coco/coco_classes.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/numbers.h>

#include <algorithm>
#include <numeric>

#include "ops/readers/unicode.h"

namespace feedline::engine {
namespace {

enum class CategoryOrder { kById, kAsInFile };

std::string NameWithId(const std::string& name, const CocoFile::Category& category) {
  return absl::StrCat(name, " (", ToNfc(category.id), ")");
}

Strings DistinctCategoryNames(const CocoFile& coco) {
  Strings names;
  absl::flat_hash_map<std::string, int64_t> counts;
  for (const CocoFile::Category& category : coco.categories)
    ++counts[names.emplace_back(ToNfc(category.name))];
  for (size_t i = 0; i < names.size(); ++i) {
    if (counts[names[i]] > 1) names[i] = NameWithId(names[i], coco.categories[i]);
  }
  return names;
}

absl::StatusOr<CocoClasses> ClassesFromMap(const CocoFile& coco, const Arguments& args) {
  const Strings& given = args.StringList("class_map");
  const Ints* ids = args.Has("class_ids") ? &args.IntList("class_ids") : nullptr;
  if (ids != nullptr && ids->size() != given.size()) {
    return InArgument(Invalid("has ", ids->size(), " values for ", given.size(), " classes"),
                      "class_ids");
  }
  CocoClasses result;
  absl::flat_hash_map<std::string, int32_t> by_name;
  for (size_t i = 0; i < given.size(); ++i) {
    const auto label = static_cast<int32_t>(ids != nullptr ? (*ids)[i] : i + 1);
    if (!by_name.insert(result.classes.emplace_back(ToNfc(given[i]), label)).second)
      return InArgument(Invalid("has ", Quote(given[i]), " twice"), "class_map");
  }
  for (const CocoFile::Category& category : coco.categories) {
    // The file that the map came from may have had the name twice.
    const std::string plain = ToNfc(category.name);
    auto found = by_name.find(NameWithId(plain, category));
    if (found == by_name.end()) found = by_name.find(plain);
    result.labels.push_back(found != by_name.end() ? std::optional(found->second) : std::nullopt);
  }
  return result;
}

absl::StatusOr<CocoClasses> ClassesFromFile(const CocoFile& coco, const Arguments& args) {
  std::vector<size_t> order(coco.categories.size());
  std::iota(order.begin(), order.end(), 0);
  if (args.Enum<CategoryOrder>("category_order") == CategoryOrder::kById)
    std::ranges::sort(order, {}, [&](size_t i) { return CocoIdOrder(coco.categories[i].id); });
  const bool keeps_ids = args.Bool("avoid_class_remapping");
  const Strings names = DistinctCategoryNames(coco);
  CocoClasses result;
  result.labels.resize(order.size());
  for (const size_t i : order) {
    auto label = static_cast<int32_t>(result.classes.size() + 1);
    if (keeps_ids && !absl::SimpleAtoi(coco.categories[i].id, &label)) {
      return InArgument(
          Invalid("needs ids that fit int32, but a category has ", Quote(coco.categories[i].id)),
          "avoid_class_remapping");
    }
    result.labels[i] = label;
    result.classes.emplace_back(names[i], label);
  }
  return result;
}

}  // namespace

std::vector<Arg> CocoClasses::Args() {
  return {
      Arg::Word("category_order", {"id", "file"},
                "Order in which the categories get labels, counting from 1: by their ids (`id`), "
                "or as the file lists them (`file`)."),
      Arg::Bool("avoid_class_remapping",
                "Uses the categories' ids as labels, instead of renumbering them from 1.")
          .Default(0),
      Arg::String("class_map",
                  "The categories' names, in the order of their labels from 1. Python also takes "
                  "the dict that `Pipeline.class_map` returns.")
          .List(1)
          .AsMapping("class_map", "class_ids"),
      Arg::Int("class_ids", "Label of each name in `class_map`, in place of counting from 1.")
          .List(1)
          .Range(-INT32_MAX, INT32_MAX),
  };
}

absl::StatusOr<CocoClasses> CocoClasses::Create(const CocoFile& coco, const Arguments& args) {
  const bool has_map = args.Has("class_map");
  if (!has_map && args.Has("class_ids")) return InArgument(Invalid("needs class_map"), "class_ids");
  if (has_map && args.Bool("avoid_class_remapping"))
    return Invalid("class_map and avoid_class_remapping cannot be combined");
  FEEDLINE_ASSIGN(CocoClasses result,
                  has_map ? ClassesFromMap(coco, args) : ClassesFromFile(coco, args));
  std::ranges::stable_sort(result.classes, {}, &ClassMap::value_type::second);
  return result;
}

}  // namespace feedline::engine
