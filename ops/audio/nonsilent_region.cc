#include <cmath>

#include "ops/audio/signal.h"
#include "ops/axes.h"
#include "ops/framework/cancellation.h"

namespace feedline::engine {
namespace {

// Sets each sum to the sum of squares of the `window` samples that end there. Returns the greatest
// sum. It stops early if the task is cancelled.
template <typename T>
float SumSquares(const T* signal, int64_t length, int64_t window, float* sums) {
  const auto square = [&](int64_t i) {
    return Convert<double>(signal[i]) * Convert<double>(signal[i]);
  };
  float most = 0;
  CancellationCheck cancellation;
  for (int64_t start = 0; start < length; start += 4 * window) {
    // Starting afresh now and then keeps rounding errors out of a later silence.
    double sum = 0;
    for (int64_t i = std::max<int64_t>(start - window, 0); i < start; ++i) sum += square(i);
    for (int64_t i = start; i < std::min(start + 4 * window, length); ++i) {
      if (cancellation.ShouldStop()) return most;
      sum += square(i) - (i >= window ? square(i - window) : 0);
      most = std::max(most, sums[i] = static_cast<float>(sum));
    }
  }
  return most;
}

class NonsilentRegion final : public SampleOperator {
 public:
  explicit NonsilentRegion(const OpContext& context)
      : window_(context.args.Int("window_length")),
        least_ratio_(std::pow(10, context.args.Float("cutoff_db") / 10)),
        reference_(context.args.Float("reference_power")) {}

  std::vector<TensorSpec> Outputs() const override { return {2, {DType::kInt32}}; }

  absl::Status Run(CpuSample& sample) const override {
    const TensorView& input = sample.input(0);
    FEEDLINE_ASSIGN(const int64_t length, SignalLength(input.shape));
    if (length > std::numeric_limits<int32_t>::max()) return Invalid("the limit is 2^31 samples");
    FEEDLINE_ASSIGN(std::byte* const scratch, sample.Scratch(length * sizeof(float)));
    auto* const sums = reinterpret_cast<float*>(scratch);
    const int64_t window = std::min(window_, length);
    const float most = VisitDType(input.dtype, [&](auto zero) {
      return SumSquares(reinterpret_cast<const decltype(zero)*>(input.data), length, window, sums);
    });
    if (IsCancelled()) return absl::CancelledError();
    const double least =
        least_ratio_ * (reference_ > 0 ? reference_ * static_cast<double>(window) : most);
    int64_t end = length;
    while (end > 0 && sums[end - 1] < least) --end;
    int64_t begin = 0;
    while (begin < end && sums[begin] < least) ++begin;
    begin = std::max<int64_t>(begin - std::max<int64_t>(window - 1, 0), 0);
    FEEDLINE_RETURN_IF_ERROR(StoreOutput(sample, 0, DType::kInt32, {}, std::array{begin}));
    return StoreOutput(sample, 1, DType::kInt32, {}, std::array{end - begin});
  }

 private:
  const int64_t window_;
  const double least_ratio_;
  const double reference_;
};

const bool kRegistered = Register({
    .name = "nonsilent_region",
    .doc = "Gives the start and the length of a sound without its leading and trailing silence: "
           "from the first window that is loud enough to the last.",
    .outputs = 2,
    .gpu_by_copying = true,
    .args = {Arg::Float("cutoff_db",
                        "Silence threshold in dB, relative to `reference_power`. A window with a "
                        "lower mean power is silent.")
                 .Default(-60),
             Arg::Float(
                 "reference_power",
                 "Power that corresponds to 0 dB. 0 means the mean power of the loudest window.")
                 .Default(0)
                 .Range(0, 1e300),
             Arg::Int("window_length", "Length of the sliding window, in audio samples.")
                 .Default(2048)
                 .Range(1, 0x1p31),
             Arg::Int("reset_interval").Ignored()},
    .create = Construct<NonsilentRegion>,
});

}  // namespace
}  // namespace feedline::engine
