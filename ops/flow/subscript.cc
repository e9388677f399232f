#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <algorithm>

#include "core/schema/schema.h"
#include "ops/flow/strided_job.h"
#include "ops/framework/job_operator.h"

namespace feedline::engine {
namespace {

// This lies beyond every extent, yet is small enough that arithmetic on it cannot overflow.
constexpr int64_t kFar = int64_t{1} << 41;

// A bound is one number in the index. It is left out, constant, or the value of an input.
struct Bound {
  std::optional<int64_t> Get(const Sample* sample) const {
    if (input == 0) return constant;
    const TensorView& scalar = sample->input(input);
    return std::clamp(LoadAs<int64_t>(scalar.data, scalar.dtype, 0), -kFar, kFar);
  }

  std::optional<int64_t> constant;
  int input = 0;
};

struct Range {
  int64_t first;
  int64_t step;
  int64_t count;
};

struct Item {
  enum Kind { kAt, kSlice, kNewAxis, kEllipsis };

  bool is_constant() const { return start.input == 0 && stop.input == 0 && step.input == 0; }

  // Selects from an axis by Python's rules. `sample` may be null if the item is constant.
  absl::StatusOr<Range> Select(int64_t extent, const Sample* sample) const {
    if (kind == kAt) {
      const std::optional<int64_t> index = start.Get(sample);
      if (!index) return Invalid("an index is empty");
      const int64_t at = *index;
      if (at >= -extent && at < extent) return Range{at < 0 ? at + extent : at, 1, 1};
      return absl::OutOfRangeError(absl::StrCat("index ", at, " is outside an axis of ", extent));
    }
    const int64_t by = step.Get(sample).value_or(1);
    if (by == 0) return Invalid("a slice's step cannot be zero");
    const auto place = [&](const Bound& bound, int64_t otherwise) {
      const int64_t at = bound.Get(sample).value_or(otherwise);
      return std::clamp<int64_t>(at < 0 ? at + extent : at, by < 0 ? -1 : 0,
                                 extent - (by < 0 ? 1 : 0));
    };
    const int64_t first = place(start, by < 0 ? kFar : 0);
    const int64_t distance = (place(stop, by < 0 ? -kFar : kFar) - first) * (by < 0 ? -1 : 1);
    const int64_t count = distance <= 0 ? 0
                          : by == 1     ? distance
                                        : (distance - 1) / std::abs(by) + 1;
    return Range{count > 0 ? first : 0, count > 1 ? by : 1, count};
  }

  Kind kind = kSlice;
  Bound start;
  Bound stop;
  Bound step;
  char letter = 0;  // A new axis gets this letter in the layout.
};

absl::StatusOr<Bound> ParseBound(absl::string_view text, const OpContext& context) {
  text = absl::StripAsciiWhitespace(text);
  if (text.empty()) return Bound{};
  const bool is_input = absl::ConsumePrefix(&text, "$");
  int64_t number = 0;
  if (!absl::SimpleAtoi(text, &number)) return Invalid("cannot read ", Quote(std::string(text)));
  if (!is_input) return Bound{std::clamp(number, -kFar, kFar)};
  if (number < 1 || number >= context.regular_inputs) return Invalid("there is no input $", number);
  const TensorSpec& spec = context.inputs[number];
  if (!IsInteger(spec.dtype) || !spec.shape.empty()) {
    return Invalid("an index must be an integer scalar, got ", Name(spec.dtype), " ",
                   ToString(spec.shape));
  }
  return Bound{.input = static_cast<int>(number)};
}

absl::StatusOr<Item> ParseItem(absl::string_view text, const OpContext& context) {
  text = absl::StripAsciiWhitespace(text);
  if (text == "...") return Item{Item::kEllipsis};
  if (text == "None") return Item{Item::kNewAxis};
  if (text.size() == 2 && text[0] == '+' && absl::ascii_isalpha(text[1])) {
    return Item{.kind = Item::kNewAxis, .letter = text[1]};
  }
  std::vector<absl::string_view> parts = absl::StrSplit(text, absl::MaxSplits(':', 2));
  if (text.empty()) return Invalid("an item is empty");
  Item item{parts.size() == 1 ? Item::kAt : Item::kSlice};
  parts.resize(3);
  FEEDLINE_ASSIGN(item.start, ParseBound(parts[0], context));
  FEEDLINE_ASSIGN(item.stop, ParseBound(parts[1], context));
  FEEDLINE_ASSIGN(item.step, ParseBound(parts[2], context));
  return item;
}

// The result has an item for each axis of the input, and no ellipsis.
absl::StatusOr<std::vector<Item>> ParseIndex(const OpContext& context) {
  std::vector<Item> items;
  std::optional<size_t> ellipsis;
  size_t axes = 0;
  for (const absl::string_view text : absl::StrSplit(context.args.String("index"), ',')) {
    FEEDLINE_ASSIGN(const Item item, ParseItem(text, context));
    if (item.kind == Item::kEllipsis) {
      if (std::exchange(ellipsis, items.size())) return Invalid("has more than one ellipsis");
      continue;
    }
    if (items.size() == 2 * kMaxRank) return Invalid("has too many items");
    items.push_back(item);
    if (item.kind != Item::kNewAxis) ++axes;
  }
  const size_t rank = context.inputs[0].shape.size();
  if (axes > rank) return Invalid("indexes ", axes, " axes, but the input has ", rank);
  items.insert(items.begin() + static_cast<ptrdiff_t>(ellipsis.value_or(items.size())), rank - axes,
               {});
  return items;
}

class Subscript final : public JobOperator<StridedJob> {
 public:
  static OperatorOr Create(const OpContext& context) {
    absl::StatusOr<std::vector<Item>> items = ParseIndex(context);
    FEEDLINE_RETURN_IF_ERROR(InArgument(items.status(), "index"));
    const TensorSpec& input = context.inputs[0];
    TensorSpec output{input.dtype};
    size_t axis = 0;
    for (const Item& item : *items) {
      int64_t extent = 1;
      char letter = item.letter;
      if (item.kind != Item::kNewAxis) {
        extent = item.is_constant() ? input.shape[axis] : kVaries;
        if (!input.layout.empty()) letter = input.layout[axis];
        ++axis;
        if (extent != kVaries) {
          FEEDLINE_ASSIGN(const Range range, item.Select(extent, nullptr));
          extent = range.count;
        }
      }
      if (item.kind == Item::kAt) continue;
      output.shape.push_back(extent);
      if (letter != 0) output.layout += letter;
    }
    if (output.shape.size() > kMaxRank) return Invalid("the result has over ", kMaxRank, " axes");
    if (output.layout.size() != output.shape.size()) output.layout.clear();
    return std::make_unique<Subscript>(context, std::move(output), *std::move(items));
  }

  Subscript(const OpContext& context, TensorSpec output, std::vector<Item> items)
      : JobOperator(context, std::move(output)), items_(std::move(items)) {}

 private:
  absl::StatusOr<OutputShapes> Describe(const Sample& sample, StridedJob& job) const override {
    const Shape& in = sample.input(0).shape;
    job.element_bytes = static_cast<int>(SizeOf(output().dtype));
    Shape shape;
    auto extent = in.begin();
    for (const Item& item : items_) {
      Range range{0, 1, 1};
      if (item.kind != Item::kNewAxis) {
        FEEDLINE_ASSIGN(range, item.Select(*extent++, &sample));
        const int64_t stride = VolumeOf(in, extent - in.begin(), in.size());
        job.first += range.first * stride;
        job.AddAxis(range.count, range.step * stride);
      }
      if (item.kind != Item::kAt) shape.push_back(range.count);
    }
    return shape;
  }

  const std::vector<Item> items_;
};

const bool kRegistered = Register({
    .name = "subscript",
    .doc = "Indexes and slices each sample as numpy does. From Python, write `node[...]`.",
    .max_inputs = 1 + 3 * kMaxRank,
    .stages = {Stage::kCpu, Stage::kGpu},
    .host_inputs = HostInputs::kAllButFirst,
    .args = {Arg::String(
                 "index",
                 "Index expression in Python's syntax, such as `0, ::-1, ..., None`. `$1` is the "
                 "integer in the second input, and `+C` is a new axis with that letter.")
                 .Required()},
    .create = Subscript::Create,
});

}  // namespace
}  // namespace feedline::engine
