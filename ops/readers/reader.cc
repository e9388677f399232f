#include "ops/readers/reader.h"

#include <xxhash.h>

#include "ops/readers/paths.h"

namespace feedline::engine {
namespace {

constexpr size_t kMaxWarnings = 10;

absl::StatusOr<OrderOptions> ReadOrderOptions(const Arguments& args) {
  OrderOptions order{.shuffle = args.Bool("random_shuffle") || args.Bool("shuffle_after_epoch"),
                     .shard_id = args.Int("shard_id"),
                     .num_shards = args.Int("num_shards"),
                     .shuffle_seed = args.Seed(
                         args.Has("shuffle_seed") ? "shuffle_seed" : "shuffle_after_epoch_seed"),
                     .seed = args.Seed("seed")};
  FEEDLINE_RETURN_IF_ERROR(args.Exclusive({"shuffle_seed"}, {"shuffle_after_epoch_seed"}));
  if (order.shard_id >= order.num_shards) {
    return InArgument(
        Invalid("must be less than num_shards=", order.num_shards, ", got ", order.shard_id),
        "shard_id");
  }
  if (args.Bool("stick_to_shard") && order.shuffle && order.num_shards > 1) {
    return InArgument(
        absl::UnimplementedError("a shuffle spans all shards, so no rank keeps its samples"),
        "stick_to_shard");
  }
  return order;
}

}  // namespace

std::vector<Arg> OrderArgs() {
  constexpr double kMaxShards = 1 << 20;
  return {
      Arg::Bool("random_shuffle", "Gives each epoch a new permutation of all samples.").Default(0),
      Arg::Bool("shuffle_after_epoch", "The same as `random_shuffle`.").Default(0),
      Arg::Int("shuffle_seed", "Seed of the shuffle. Give every rank the same one."),
      Arg::Int("shuffle_after_epoch_seed", "The same as `shuffle_seed`."),
      Arg::Int("seed",
               "Seed of the shuffle if there is one shard and no `shuffle_seed`; by default the "
               "pipeline's seed."),
      Arg::Int("shard_id",
               "Index of this rank's shard, which takes every `num_shards`-th sample of the "
               "epoch's order.")
          .Default(0)
          .Range(0, kMaxShards),
      Arg::Int("num_shards", "Number of shards, one for each rank.")
          .Default(1)
          .Range(1, kMaxShards),
      Arg::Float("weights",
                 "Sampling weight of each sample. Each epoch then draws its samples with "
                 "replacement, in proportion to their weights.")
          .List(1),
      Arg::Bool("stick_to_shard",
                "Keeps each rank on the same samples in every epoch, which is always so without "
                "shuffling. It is refused with shuffling and several shards.")
          .Default(0),
      Arg::Bool("pad_last_batch", "Makes `\"fill\"` the default of the pipeline's `last_batch`.")
          .Default(0),
      Arg::Int("initial_fill").Ignored(),
      Arg::Int("prefetch_queue_depth").Ignored(),
      Arg::Int("tensor_init_bytes").Ignored(),
      Arg::Bool("dont_use_mmap").Ignored(),
      Arg::Bool("lazy_init").Ignored(),
      Arg::Bool("read_ahead").Ignored(),
      Arg::Bool("use_o_direct").Ignored(),
      Arg::Bool("skip_cached_images").Ignored(),
  };
}

absl::Status Reader::SetUp(const OpContext& context, uint64_t fingerprint,
                           const std::string& places, const Strings& settings,
                           std::vector<double> weights) {
  const Arguments& args = context.args;
  FEEDLINE_ASSIGN(order_, ReadOrderOptions(args));
  if (args.Has("weights")) {
    weights = args.FloatList("weights");
    if (std::ssize(weights) != size()) {
      return InArgument(Invalid("has ", weights.size(), " values for ", size(), " samples"),
                        "weights");
    }
  }
  fingerprint_ = fingerprint;
  FEEDLINE_RETURN_IF_ERROR(Pair(context, weights));
  if (!weights.empty()) {
    FEEDLINE_ASSIGN(order_.custom, NewWeightedOrder(std::move(weights)));
  }
  identity_ = absl::StrCat(fingerprint_, " ", places.size(), " ", places);
  for (const std::string& name : settings) args.AppendIdentity(name, identity_);
  identity_hash_ = XXH3_64bits(identity_.data(), identity_.size());
  return absl::OkStatus();
}

std::optional<Pairing> Reader::pairing() const {
  if (size() == 0 || BaseName(SampleName(0)) != BaseName(PathOf(0))) return std::nullopt;
  return Pairing{this, Pairing::Order::kFixed};
}

absl::Status Reader::Pair(const OpContext& context, std::vector<double>& weights) {
  std::vector<Pairing> earlier;
  for (const auto& [name, dataset] : context.earlier_readers) {
    const auto* const reader = dynamic_cast<const Reader*>(dataset);
    if (std::optional<Pairing> other = reader != nullptr ? reader->pairing() : std::nullopt) {
      other->name = name;
      earlier.push_back(*std::move(other));
    }
  }
  const std::optional<Pairing> own = earlier.empty() ? std::nullopt : pairing();
  if (!own) return absl::OkStatus();
  FEEDLINE_ASSIGN(const std::vector<int64_t> order, PairedOrder(*own, earlier));
  if (order.empty()) return absl::OkStatus();
  FEEDLINE_ASSIGN(fingerprint_, Reorder(order));
  const std::vector<double> listed = weights;
  for (size_t i = 0; i < weights.size(); ++i) weights[i] = listed[order[i]];
  return absl::OkStatus();
}

void Reader::AddWarning(const std::string& warning) {
  if (warnings_.size() > kMaxWarnings) return;
  warnings_.push_back(warnings_.size() < kMaxWarnings
                          ? warning
                          : "and more; `feedline scan` lists every bad sample");
}

absl::StatusOr<File> Reader::OpenFileOf(int64_t index) const {
  KeptFile* const kept = KeptFileOf(index);
  return kept != nullptr ? kept->Get() : files_.Open(PathOf(index));
}

uint64_t Reader::FileVersion(int64_t index) const {
  const absl::StatusOr<File> file = OpenFileOf(index);
  return file.ok() ? file->version() : 0;
}

std::vector<uint64_t> Reader::FileSizes(int64_t begin, int64_t end) const {
  Strings paths;
  std::string path = begin > 0 ? PathOf(begin - 1) : "";
  for (int64_t index = begin; index < end; ++index) {
    if (const std::string previous = std::exchange(path, PathOf(index)); previous != path)
      paths.push_back(path);
  }
  return files_.Sizes(paths);
}

uint64_t Reader::ContentSampleHash(int64_t index) const {
  const absl::StatusOr<File> file = OpenFileOf(index);
  if (!file.ok()) return 0;
  // Each sample of a shard hashes a different part of the shard.
  constexpr size_t kPart = 64 << 10;
  const size_t start = index * kPart % RoundUp(std::max<size_t>(file->size(), 1), kPart);
  std::vector<std::byte> part(std::min(kPart, file->size() - start));
  if (!file->Read(start, part).ok()) return 0;
  return XXH3_64bits_withSeed(part.data(), part.size(), file->size());
}

absl::StatusOr<File> Reader::OpenSample(SourceSample& sample) const {
  absl::StatusOr<File> file = OpenFileOf(sample.id().index);
  if (file.ok()) sample.NoteFileVersion(file->version());
  return file;
}

void Reader::NoteContentKey(const File& file, SourceSample& sample) const {
  if (!sample.wants_content_key() || !file.IsUnchanged()) return;
  const uint64_t facts[] = {file.version(), identity_hash_,
                            static_cast<uint64_t>(sample.id().index)};
  const XXH128_hash_t hash = XXH3_128bits(facts, sizeof(facts));
  sample.NoteContentKey({hash.low64, hash.high64}, file.info().last_change);
}

absl::Status Reader::HandOnWholeFile(SourceSample& sample) const {
  FEEDLINE_ASSIGN(const File file, OpenSample(sample));
  FEEDLINE_RETURN_IF_ERROR(sample.HandOn(0, file));
  NoteContentKey(file, sample);
  return absl::OkStatus();
}

absl::Status ReadInto(const File& file, DType dtype, SourceSample& sample, int output) {
  if (dtype == DType::kUint8) return sample.HandOn(output, file);
  const size_t bytes = file.size();
  if (bytes % SizeOf(dtype) != 0)
    return BadData("has ", bytes, " bytes, which is no whole number of ", Name(dtype));
  FEEDLINE_ASSIGN(std::byte* const content,
                  sample.Allocate(output, {static_cast<int64_t>(bytes / SizeOf(dtype))}));
  FEEDLINE_RETURN_IF_ERROR(file.Read(0, {content, bytes}));
  // Any other byte in a bool is undefined behaviour.
  for (size_t i = 0; dtype == DType::kBool && i < bytes; ++i)
    content[i] = std::byte{content[i] != std::byte{0}};
  return absl::OkStatus();
}

}  // namespace feedline::engine
