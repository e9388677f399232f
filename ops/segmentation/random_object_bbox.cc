#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "core/order/random.h"
#include "ops/axes.h"
#include "ops/framework/cancellation.h"
#include "ops/segmentation/objects.h"

namespace feedline::engine {
namespace {

enum class Format { kAnchorShape, kStartEnd, kBox };

int64_t BoxVolume(const MaskObject& object) {
  int64_t volume = 1;
  for (size_t i = 0; i < object.start.size(); ++i) volume *= object.end[i] - object.start[i];
  return volume;
}

// Sorts the objects by `key`, unless the task is cancelled first. Objects with equal keys come in
// the order in which they were found, which is the order of their corners in memory. Unlike
// std::stable_sort, this needs no memory.
template <typename Key>
void SortObjects(std::span<MaskObject> objects, Key key) {
  const auto precedes = [&](const MaskObject& a, const MaskObject& b) {
    return std::pair(key(a), a.start.data()) < std::pair(key(b), b.start.data());
  };
  if (IsCancelled()) return;
  if (std::ssize(objects) <= CancellationCheck::kStepsBetweenChecks)
    return std::sort(objects.begin(), objects.end(), precedes);
  const auto half = std::ssize(objects) / 2;
  std::nth_element(objects.begin(), objects.begin() + half, objects.end(), precedes);
  SortObjects(objects.first(half), key);
  SortObjects(objects.subspan(half), key);
}

// One sample's classes.
struct Classes {
  double WeightOf(int64_t label) const {
    const auto found = weights.find(label);
    return weights.empty() ? 1 : found == weights.end() ? 0 : found->second;
  }

  int64_t background;
  MemoryBudget::Charge charge;
  absl::flat_hash_map<int64_t, double> weights;  // This is empty if all labels count alike.
};

// Draws a class, and returns its objects. `objects` must be sorted by label. The result is empty if
// no object has a weight.
std::span<MaskObject> DrawClass(std::span<MaskObject> objects, const Classes& classes,
                                RandomStream& random) {
  std::span<MaskObject> chosen;
  double total = 0;
  CancellationCheck cancellation;
  for (auto first = objects.begin(); first != objects.end() && !cancellation.ShouldStop();) {
    const auto last = std::find_if(first, objects.end(), [&](const MaskObject& object) {
      return object.label != first->label;
    });
    const double weight = classes.WeightOf(first->label);
    total += weight;
    if (random.Uniform() * total < weight) chosen = {first, last};
    first = last;
  }
  return chosen;
}

class RandomObjectBox final : public SampleOperator {
 public:
  static OperatorOr Create(const OpContext& context) {
    const Arguments& args = context.args;
    const TensorSpec& mask = context.inputs[0];
    if (mask.shape.empty() || (!IsInteger(mask.dtype) && mask.dtype != DType::kBool))
      return Invalid("expected a mask of integers, got ", ToString(mask));
    if (args.Bool("ignore_class") &&
        (args.Has("classes") || args.Has("class_weights") || args.Bool("output_class"))) {
      return InArgument(Invalid("excludes classes, class_weights and output_class"),
                        "ignore_class");
    }
    return std::make_unique<RandomObjectBox>(context);
  }

  explicit RandomObjectBox(const OpContext& context)
      : key_(context.random_key),
        rank_(std::ssize(context.inputs[0].shape)),
        format_(context.args.Enum<Format>("format")),
        gives_class_(context.args.Bool("output_class")),
        ignores_class_(context.args.Bool("ignore_class")),
        has_background_(context.args.Has("background")),
        largest_(context.args.Has("k_largest") ? context.args.Int("k_largest") : 0),
        chance_(context.args.PerSample("foreground_prob")),
        background_(context.args.PerSample("background")),
        classes_(context.args.PerSample("classes")),
        weights_(context.args.PerSample("class_weights")),
        least_(context.args.PerSample("threshold")) {}

  std::vector<TensorSpec> Outputs() const override {
    std::vector<TensorSpec> outputs(2, {DType::kInt32, {rank_}});
    if (format_ == Format::kBox) outputs = {{DType::kInt32, {2 * rank_}}};
    if (gives_class_) outputs.push_back({DType::kInt32});
    return outputs;
  }

  absl::Status Run(CpuSample& sample) const override {
    Shape box(rank_, 0);
    for (const int64_t extent : sample.input(0).shape) {
      if (extent > std::numeric_limits<int32_t>::max()) return Invalid("an extent is over 2^31");
      box.push_back(extent);
    }
    FEEDLINE_ASSIGN(const Classes classes, ReadClasses(sample));
    FEEDLINE_ASSIGN(const MaskObject* const object, Choose(sample, classes));
    for (int64_t i = 0; object != nullptr && i < rank_; ++i) {
      box[i] = object->start[i];
      box[rank_ + i] = object->end[i] - (format_ == Format::kAnchorShape ? box[i] : 0);
    }
    const int parts = format_ == Format::kBox ? 1 : 2;
    const int64_t length = 2 * rank_ / parts;
    for (int i = 0; i < parts; ++i) {
      FEEDLINE_RETURN_IF_ERROR(StoreOutput(sample, i, DType::kInt32, {length},
                                           std::span(box).subspan(i * length, length)));
    }
    if (!gives_class_) return absl::OkStatus();
    return StoreOutput(sample, parts, DType::kInt32, {},
                       std::array{object != nullptr ? object->label : classes.background});
  }

 private:
  absl::StatusOr<Classes> ReadClasses(CpuSample& sample) const {
    FEEDLINE_ASSIGN(const double background, background_.GetScalar(sample));
    FEEDLINE_ASSIGN(const Numbers labels, classes_.Get(sample));
    FEEDLINE_ASSIGN(const Numbers weights, weights_.Get(sample));
    if (labels.size() > 0 && weights.size() > 0 && labels.size() != weights.size())
      return Invalid("has ", labels.size(), " classes and ", weights.size(), " weights");
    Classes classes{static_cast<int64_t>(background)};
    const size_t count = std::max(labels.size(), weights.size());
    // An entry takes 17 bytes, and a table may be less than half full.
    FEEDLINE_ASSIGN(classes.charge, sample.budget().Take(40 * count));
    classes.weights.reserve(count);
    CancellationCheck cancellation;
    int64_t label = 0;
    int64_t lowest = 0;
    for (size_t i = 0; i < count; ++i) {
      if (cancellation.ShouldStop()) return absl::CancelledError();
      label = labels.size() > 0 ? static_cast<int64_t>(labels[i])
                                : label + (label + 1 == classes.background ? 2 : 1);
      lowest = std::min(lowest, label);
      classes.weights[label] = weights.size() > 0 ? weights[i] : 1;
    }
    if (!classes.weights.contains(classes.background)) return classes;
    if (has_background_) return Invalid("the background, ", background, ", is among the classes");
    classes.background = lowest - 1;
    return classes;
  }

  // Returns the chosen object, or null to choose the whole mask.
  absl::StatusOr<const MaskObject*> Choose(CpuSample& sample, const Classes& classes) const {
    FEEDLINE_ASSIGN(const double chance, chance_.GetScalar(sample));
    FEEDLINE_ASSIGN(const Numbers least, PerAxis(least_, sample, rank_, "threshold"));
    RandomStream random(key_, sample.id().epoch, sample.id().position);
    if (random.Uniform() >= chance) return nullptr;

    FEEDLINE_ASSIGN(std::span<MaskObject> objects, FindObjects(sample, classes.background));
    const auto is_small = [&](const MaskObject& object) {
      for (int64_t i = 0; i < rank_; ++i) {
        if (object.end[i] - object.start[i] < least[i]) return true;
      }
      return false;
    };
    objects = {objects.begin(), std::remove_if(objects.begin(), objects.end(), is_small)};
    if (!ignores_class_) {
      SortObjects(objects, [](const MaskObject& object) { return object.label; });
      objects = DrawClass(objects, classes, random);
    }
    if (largest_ > 0 && largest_ < std::ssize(objects)) {
      SortObjects(objects, [](const MaskObject& object) { return -BoxVolume(object); });
      objects = objects.first(largest_);
    }
    return objects.empty() ? nullptr : &objects[random.Below(std::ssize(objects))];
  }

  const uint64_t key_;
  const int64_t rank_;
  const Format format_;
  const bool gives_class_;
  const bool ignores_class_;
  const bool has_background_;
  const int64_t largest_;
  const NumberArg chance_;
  const NumberArg background_;
  const NumberArg classes_;
  const NumberArg weights_;
  const NumberArg least_;
};

const bool kRegistered = Register({
    .name = "segmentation.random_object_bbox",
    .doc = "Picks a random class in a segmentation mask, and then a random object of that class: a "
           "connected component whose elements touch by their faces. It returns the object's "
           "bounding box, or the whole mask's if there is no object.",
    .extra_outputs = {ExtraOutputs::Unless("format", "box"), ExtraOutputs::If({"output_class"})},
    .args =
        {Arg::Word("format", {"anchor_shape", "start_end", "box"},
                   "Format of the box: two outputs for `anchor_shape` and `start_end`, or for "
                   "`box` one output with the start and then the end."),
         Arg::Float("foreground_prob",
                    "Probability of picking an object. Otherwise the box covers the whole mask.")
             .Default(1)
             .Range(0, 1)
             .PerSample(),
         Arg::Int("background",
                  "Label of the background. If it is not given and `classes` includes 0, a label "
                  "below all classes is used.")
             .Default(0)
             .Range(-0x1p31, 0x1p31)
             .PerSample(),
         Arg::Int("classes", "Labels to pick from; by default all but the background.")
             .List()
             .Range(-0x1p31, 0x1p31)
             .PerSample(),
         Arg::Float("class_weights",
                    "Relative probability of each class. Without `classes`, the weights are for "
                    "the labels 1, 2 and so on.")
             .List()
             .Range(0, 1e30)
             .PerSample(),
         Arg::Bool("ignore_class",
                   "Picks among the objects of all classes, without picking a class first.")
             .Default(0),
         Arg::Int(
             "threshold",
             "Minimum extent of an object's box, in elements: one value, or one for each axis.")
             .List(1, kMaxRank)
             .Default(0)
             .PerSample(),
         Arg::Int("k_largest", "Picks only among this many objects with the largest boxes.")
             .Range(1, 0x1p40),
         Arg::Bool("output_class", "Adds an output with the label of the picked class.").Default(0),
         Arg::Bool("cache_objects").Ignored(), SeedArg()},
    .create = RandomObjectBox::Create,
});

}  // namespace
}  // namespace feedline::engine
