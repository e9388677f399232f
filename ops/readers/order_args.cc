#include "ops/readers/order_args.h"

namespace feedline::engine {

std::vector<Arg> OrderArgs() {
  constexpr double kMaxShards = 1 << 20;
  return {
      Arg::Bool("random_shuffle", "Gives each epoch a new permutation of all samples.").Default(0),
      Arg::Bool("shuffle_after_epoch", "The same as `random_shuffle`.").Default(0),
      Arg::Int("shuffle_seed", "Keys the order. Give every rank the same one."),
      Arg::Int("seed",
               "Keys the order if there is one shard and no `shuffle_seed`; by default the "
               "pipeline's seed does."),
      Arg::Int("shard_id", "This rank. It takes every `num_shards`-th position of the order.")
          .Default(0)
          .Range(0, kMaxShards),
      Arg::Int("num_shards", "The number of ranks.").Default(1).Range(1, kMaxShards),
      Arg::Bool("stick_to_shard",
                "Without shuffling a rank always gets the same samples. With shuffling and "
                "several shards this is refused.")
          .Default(0),
      Arg::Bool("pad_last_batch", "Has no effect: the pipeline's `last_batch` decides.").Default(0),
      Arg::Int("initial_fill").Ignored(),
      Arg::Int("prefetch_queue_depth").Ignored(),
      Arg::Int("tensor_init_bytes").Ignored(),
      Arg::Bool("dont_use_mmap").Ignored(),
      Arg::Bool("lazy_init").Ignored(),
      Arg::Bool("read_ahead").Ignored(),
      Arg::Bool("skip_cached_images").Ignored(),
  };
}

absl::StatusOr<OrderOptions> ReadOrderOptions(const Arguments& args) {
  const OrderOptions order{
      .shuffle = args.Bool("random_shuffle") || args.Bool("shuffle_after_epoch"),
      .shard_id = args.Int("shard_id"),
      .num_shards = args.Int("num_shards"),
      .shuffle_seed = args.Seed("shuffle_seed"),
      .seed = args.Seed("seed")};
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

}  // namespace feedline::engine
