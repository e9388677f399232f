#include <cmath>

#include "ops/audio/signal.h"
#include "ops/audio/signal_jobs.h"
#include "ops/framework/job_operator.h"

namespace feedline::engine {
namespace {

constexpr int64_t kMaxBins = 1 << 20;

// Slaney's scale is linear up to 1 kHz, which is 15 mels, and then takes 27 mels for each factor of
// 6.4.
double ToMel(double hertz, bool htk) {
  if (htk) return 2595 * std::log10(1 + hertz / 700);
  return hertz < 1000 ? hertz * 0.015 : 15 + 27 * std::log(hertz / 1000) / std::log(6.4);
}

double ToHertz(double mel, bool htk) {
  if (htk) return 700 * (std::pow(10, mel / 2595) - 1);
  return mel < 15 ? mel / 0.015 : 1000 * std::pow(6.4, (mel - 15) / 27);
}

class MelFilterBank final : public JobOperator<> {
 public:
  static OperatorOr Create(const OpContext& context) {
    const Arguments& args = context.args;
    TensorSpec output = context.inputs[0];
    FEEDLINE_RETURN_IF_ERROR(CheckIsFloat(output));
    const size_t rank = output.shape.size();
    const size_t axis =
        output.layout.empty() ? std::max<size_t>(rank, 2) - 2 : output.layout.find('f');
    if (axis >= rank) return Invalid("expected an axis f of frequencies, got ", ToString(output));
    output.shape[axis] = args.Int("nfilter");

    const double top = args.Float("sample_rate") / 2;
    const double low = args.Float("freq_low");
    const double high = args.Float("freq_high") > 0 ? args.Float("freq_high") : top;
    if (low >= high || high > top)
      return Invalid("freq_low, ", low, ", must be below freq_high, ", high, ", which is at most ",
                     top);
    const bool htk = args.Bool("mel_formula");
    Floats edges;
    for (int64_t i = 0, last = args.Int("nfilter") + 1; i <= last; ++i) {
      const double share = static_cast<double>(i) / static_cast<double>(last);
      edges.push_back(ToHertz(std::lerp(ToMel(low, htk), ToMel(high, htk), share), htk));
    }
    return std::make_unique<MelFilterBank>(context, std::move(output), axis, std::move(edges));
  }

  MelFilterBank(const OpContext& context, TensorSpec output, size_t axis, Floats edges)
      : JobOperator(context, std::move(output)),
        axis_(axis),
        edges_(std::move(edges)),
        top_(context.args.Float("sample_rate") / 2),
        normalizes_(context.args.Bool("normalize")) {}

 private:
  absl::StatusOr<OutputShapes> Describe(const Sample& sample,
                                        NoDescription& /*description*/) const override {
    Shape shape = sample.input(0).shape;
    const int64_t bins = std::exchange(shape[axis_], output().shape[axis_]);
    if (bins < 2 || bins > kMaxBins)
      return Invalid("expected 2 to ", kMaxBins, " frequencies, got ", bins);
    return shape;
  }

  absl::Status Emit(const Sample& sample, NoDescription& /*description*/,
                    Work& work) const override {
    const Shape& shape = work.shape();
    const int64_t bins = sample.input(0).shape[axis_];
    const double step = top_ / static_cast<double>(bins - 1);
    const size_t most_weights = 2 * bins;  // A frequency lies under at most two filters.
    FEEDLINE_RETURN_IF_ERROR(
        work.Charge(edges_.size() * sizeof(MelJob::Band) + most_weights * sizeof(float)));
    absl::InlinedVector<MelJob::Band, 128> bands;
    absl::InlinedVector<float, 1024> weights;
    bands.reserve(shape[axis_]);
    weights.reserve(most_weights);
    for (size_t i = 0; i + 2 < edges_.size(); ++i) {
      const double low = edges_[i];
      const double peak = edges_[i + 1];
      const double high = edges_[i + 2];
      const auto first =
          static_cast<int32_t>(std::min(std::floor(low / step) + 1, static_cast<double>(bins)));
      MelJob::Band& band =
          bands.emplace_back(MelJob::Band{first, 0, static_cast<int32_t>(weights.size())});
      for (int32_t bin = first; bin < bins && bin * step < high; ++bin, ++band.bins) {
        const double weight =
            std::min((bin * step - low) / (peak - low), (high - bin * step) / (high - peak));
        weights.push_back(static_cast<float>(normalizes_ ? weight * 2 / (high - low) : weight));
      }
    }
    FEEDLINE_ASSIGN(void* const out, work.Output(0));
    work.Run(MelJob{reinterpret_cast<const float*>(sample.input(0).data), static_cast<float*>(out),
                    VolumeOf(shape, 0, axis_), bins, shape[axis_], StrideOf(shape, axis_),
                    work.Upload(bands), work.Upload(weights)});
    return absl::OkStatus();
  }

  const size_t axis_;
  // The edges are in Hz. A filter rises from one edge to the next, and falls to the third.
  const Floats edges_;
  const double top_;
  const bool normalizes_;
};

const bool kRegistered = Register({
    .name = "mel_filter_bank",
    .doc = "Converts a spectrogram to a mel spectrogram by applying triangular filters along its "
           "frequency axis, f. Without a layout, that is the second-to-last axis.",
    .stages = {Stage::kCpu, Stage::kGpu},
    .args = {Arg::Int("nfilter", "Number of mel filters.").Default(128).Range(1, 1 << 16),
             Arg::Float("sample_rate", "Sample rate of the audio, in Hz.")
                 .Default(44100)
                 .Range(1e-6, 1e9),
             Arg::Float("freq_low", "Frequency at which the first filter starts, in Hz.")
                 .Default(0)
                 .Range(0, 1e9),
             Arg::Float(
                 "freq_high",
                 "Frequency at which the last filter ends, in Hz. 0 means half of `sample_rate`.")
                 .Default(0)
                 .Range(0, 1e9),
             Arg::Word("mel_formula", {"slaney", "htk"}, "Formula that converts Hz to mels."),
             Arg::Bool("normalize", "Scales each filter to an area of 1 instead of a peak of 1.")
                 .Default(1)},
    .create = MelFilterBank::Create,
});

}  // namespace
}  // namespace feedline::engine
