#include <numbers>
#include <optional>

#include "ops/audio/fft/chirp_job.h"
#include "ops/audio/fft/host_fft.h"
#include "ops/audio/signal.h"
#include "ops/audio/spectrogram_job.h"
#include "ops/axes.h"
#include "ops/framework/job_operator.h"

namespace feedline::engine {
namespace {

constexpr int kLargestTransform = 1 << 16;

class Spectrogram final : public JobOperator<SpectrogramJob> {
 public:
  static OperatorOr Create(const OpContext& context) {
    const Arguments& args = context.args;
    FEEDLINE_RETURN_IF_ERROR(CheckIsFloat(context.inputs[0]));
    const auto window = static_cast<int>(args.Int("window_length"));
    SpectrogramJob job{
        .step = args.Int("window_step"),
        .lead = args.Bool("center_windows") ? window / 2 : 0,
        .border = args.Bool("reflect_padding") ? Border::kReflect101 : Border::kConstant,
        .size = args.Has("nfft") ? static_cast<int>(args.Int("nfft")) : window,
        .window_length = window,
        .takes_root = args.Int("power") == 1,
        .time_major = args.Bool("layout")};
    if (job.size < window)
      return InArgument(Invalid("is less than window_length, which is ", window), "nfft");
    if (args.Has("window_fn") && std::ssize(args.FloatList("window_fn")) != window)
      return InArgument(Invalid("needs window_length values, which is ", window), "window_fn");
    job.plan = FftPlan::For(job.size, window);
    return std::make_unique<Spectrogram>(context, job);
  }

  Spectrogram(const OpContext& context, const SpectrogramJob& job)
      : JobOperator(context,
                    {DType::kFloat32, ShapeOf(job, kVaries), job.time_major ? "tf" : "ft"}),
        settings_(job),
        is_centred_(context.args.Bool("center_windows")) {
    constexpr double kTurn = 2 * std::numbers::pi;
    for (int t = 0; t < job.window_length; ++t) {
      window_.push_back(
          static_cast<float>(context.args.Has("window_fn")
                                 ? context.args.FloatList("window_fn")[t]
                                 : (1 - std::cos(kTurn * (t + 0.5) / job.window_length)) / 2));
    }
    // A GPU takes hundreds of steps at once.
    constexpr double kGpuWidth = 256;
    if (!inputs_on_gpu()[0]) {
      steps_ = host_fft_.emplace(job.size).steps();
    } else if (const int steps = ChirpJob::StepsFor(job); 2 * steps < job.plan.steps) {
      // The chirp's steps count double in this choice, because they are in global memory.
      steps_ = steps / kGpuWidth;
      chirp_tables_ = ChirpJob::TablesFor(job);
    } else {
      steps_ = job.plan.steps / kGpuWidth;
      for (int i = 0; i < job.size; ++i) {
        twiddles_.push_back(static_cast<float>(std::cos(kTurn * i / job.size)));
        twiddles_.push_back(static_cast<float>(std::sin(kTurn * i / job.size)));
      }
    }
  }

 private:
  static Shape ShapeOf(const SpectrogramJob& job, int64_t frames) {
    return job.time_major ? Shape{frames, job.Bins()} : Shape{job.Bins(), frames};
  }

  absl::StatusOr<OutputShapes> Describe(const Sample& sample, SpectrogramJob& job) const override {
    job = settings_;
    FEEDLINE_ASSIGN(job.length, SignalLength(sample.input(0).shape));
    if (const int64_t least = is_centred_ ? 1 : job.window_length; job.length < least)
      return Invalid("the sound is too short: it has ", job.length, " samples, and needs ", least);
    job.frames = (job.length - (is_centred_ ? 0 : job.window_length)) / job.step + 1;
    FEEDLINE_RETURN_IF_ERROR(
        CheckOperationCount(static_cast<double>(job.frames) * job.size * steps_));
    return ShapeOf(job, job.frames);
  }

  absl::Status Emit(const Sample& sample, SpectrogramJob& job, Work& work) const override {
    job.window = work.UploadMember(window_);
    if (!chirp_tables_.empty()) return EmitChirp(job, work);
    if (host_fft_) {
      FEEDLINE_RETURN_IF_ERROR(work.Charge(host_fft_->TemporaryBytes()));
      job.host_fft = &*host_fft_;
    } else {
      job.twiddles = work.UploadMember(twiddles_);
    }
    return JobOperator::Emit(sample, job, work);
  }

  absl::Status EmitChirp(const SpectrogramJob& spectrogram, Work& work) const {
    ChirpJob job{spectrogram, ChirpJob::LengthFor(spectrogram), work.UploadMember(chirp_tables_)};
    FEEDLINE_ASSIGN(void* const output, work.Output(0));
    FEEDLINE_ASSIGN(void* const scratch,
                    work.Scratch({job.Tiles(), 2, job.length, 2}, DType::kFloat32));
    job.spectrogram.input = static_cast<const float*>(work.Input(0));
    job.spectrogram.output = static_cast<float*>(output);
    job.scratch = static_cast<float*>(scratch);
    work.Run(job);
    return absl::OkStatus();
  }

  const SpectrogramJob settings_;
  const bool is_centred_;
  double steps_;  // Each point of a frame counts as this many steps.
  std::vector<float> window_;
  // The operator has one of these three: for the CPU, or for either of the GPU's kernels.
  std::optional<RealFft> host_fft_;
  std::vector<float> twiddles_;
  std::vector<float> chirp_tables_;
};

const bool kRegistered = Register({
    .name = "spectrogram",
    .doc = "Computes the spectrogram of a single-channel sound: the power at `nfft / 2 + 1` "
           "frequencies for each window.",
    .stages = {Stage::kCpu, Stage::kGpu},
    .args =
        {Arg::Int("window_length", "Length of each window, in audio samples.")
             .Default(512)
             .Range(1, kLargestTransform),
         Arg::Int("window_step", "Distance between consecutive windows, in audio samples.")
             .Default(256)
             .Range(1, 0x1p31),
         Arg::Int("nfft",
                  "Size of the FFT, to which each window is padded; by default `window_length`.")
             .Range(1, kLargestTransform),
         Arg::Float(
             "window_fn",
             "Weights of the window function; by default a Hann window, sampled at `t + 0.5`.")
             .List(1),
         Arg::Bool(
             "center_windows",
             "Centres each window on a multiple of `window_step`, instead of starting it there.")
             .Default(1),
         Arg::Bool("reflect_padding",
                   "With `center_windows`, pads the ends of the sound by reflection instead of "
                   "with zeros.")
             .Default(1),
         Arg::Int("power", "Exponent of the magnitude: 2 gives the power, and 1 the amplitude.")
             .Default(2)
             .Range(1, 2),
         Arg::Word("layout", {"ft", "tf"},
                   "Axis order of the output: frequency first (`ft`) or time first (`tf`).")},
    .create = Spectrogram::Create,
});

}  // namespace
}  // namespace feedline::engine
