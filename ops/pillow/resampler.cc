#include "ops/pillow/resampler.h"

#include "ops/framework/job_operator.h"
#include "ops/pillow/resample_job.h"
#include "ops/pillow/resample_table.h"

namespace feedline::engine::pillow {
namespace {

struct Resampling {
  PixelRange WantedRows() const {
    return wanted.width > 0 ? PixelRange{wanted.y, wanted.y + wanted.height}
                            : PixelRange{0, y.out_extent()};
  }
  PixelRange WantedColumns() const {
    return wanted.width > 0 ? PixelRange{wanted.x, wanted.x + wanted.width}
                            : PixelRange{0, x.out_extent()};
  }
  std::optional<Window> WindowRead() const {
    const PixelRange rows = y.InputOf(WantedRows());
    const PixelRange columns = x.InputOf(WantedColumns());
    return Window{source.x + columns.begin, source.y + rows.begin, columns.size(), rows.size()};
  }

  Extents in;
  Window source;
  ResampleAxis y;
  ResampleAxis x;
  Window wanted;
};

// Runs `job`, of which the caller has set all but the table.
absl::Status RunPass(ResampleJob job, const ResampleAxis& axis, PixelRange outputs, Work& work) {
  FEEDLINE_RETURN_IF_ERROR(work.Charge(axis.TableBytes(outputs)));
  const ResampleAxis::Table table = axis.TableOf(outputs);
  job.taps = table.taps;
  job.first = work.Upload(table.first);
  job.weights = work.Upload(table.weights);
  work.Run(job);
  return absl::OkStatus();
}

class Resampler final : public JobOperator<Resampling> {
 public:
  Resampler(const OpContext& context, TensorSpec output, Interpolations interpolations,
            ResizeChooser choose)
      : JobOperator(context, std::move(output)),
        key_(context.random_key),
        interpolations_(std::move(interpolations)),
        choose_(std::move(choose)),
        antialias_(context.args.Bool("antialias")),
        always_rows_first_(context.args.Bool("rows_first")) {}

 private:
  absl::StatusOr<OutputShapes> Describe(const Sample& sample, Resampling& plan) const override {
    FEEDLINE_ASSIGN(plan.in, CheckedExtents(sample.input(0).shape));
    RandomStream random(key_, sample.id().epoch, sample.id().position);
    const ResizeChoice choice = choose_(plan.in, random);
    Shape shape = {choice.height, choice.width, plan.in.channels};
    if (choice.height < 1 || choice.width < 1) {
      return Invalid("an image of ", ToString(sample.input(0).shape), " would shrink to ",
                     ToString(shape));
    }
    FEEDLINE_RETURN_IF_ERROR(CheckedExtents(shape).status());
    const Interpolation interpolation = interpolations_.Choose(random);
    plan.source = choice.source;
    plan.y = ResampleAxis(choice.source.height, choice.height, interpolation, antialias_);
    plan.x = ResampleAxis(choice.source.width, choice.width, interpolation, antialias_);
    return shape;
  }

  // Pillow rounds to bytes between its passes, so their order shows in the result.
  bool IsRowsFirst(const Resampling& plan) const {
    const int64_t rows_lost = plan.y.in_extent() - plan.y.out_extent();
    const int64_t columns_lost = plan.x.in_extent() - plan.x.out_extent();
    return always_rows_first_ || rows_lost <= 0 || rows_lost <= 2 * columns_lost;
  }

  absl::Status Emit(const Sample& /*sample*/, Resampling& plan, Work& work) const override {
    const bool changes_both = plan.x.changes_size() && plan.y.changes_size();
    if (!plan.x.changes_size() && !plan.y.changes_size() && Volume(work.shape()) == plan.in.Bytes())
      return work.Forward(0, 0);

    const int64_t channels = plan.in.channels;
    const Window read = plan.WindowRead().value_or(Window());
    const PixelRange rows = plan.WantedRows();
    const PixelRange columns = plan.WantedColumns();
    const auto run = [&](const ResampleJob& job) {
      return job.along_rows ? RunPass(job, plan.x, columns, work)
                            : RunPass(job, plan.y, rows, work);
    };
    FEEDLINE_ASSIGN(void* const output, work.Output(0));
    const int64_t out_stride = plan.x.out_extent() * channels;
    ResampleJob last{.input = static_cast<const uint8_t*>(work.Input(0)) +
                              read.y * plan.in.RowBytes() + read.x * channels,
                     .output = static_cast<uint8_t*>(output) + rows.begin * out_stride +
                               columns.begin * channels,
                     .in_stride = plan.in.RowBytes(),
                     .out_stride = out_stride,
                     .in_width = read.width,
                     .out = {rows.size(), columns.size(), channels},
                     .along_rows = changes_both ? !IsRowsFirst(plan) : plan.x.changes_size()};
    if (!changes_both) return run(last);

    ResampleJob first = last;
    first.along_rows = !last.along_rows;
    first.out.height = first.along_rows ? read.height : rows.size();
    first.out.width = first.along_rows ? columns.size() : read.width;
    // Rows that start on cache lines are quicker to load.
    last.in_stride = first.out_stride = static_cast<int64_t>(RoundUp(first.out.RowBytes(), 64));
    FEEDLINE_ASSIGN(void* const between,
                    work.Scratch({first.out.height, first.out_stride}, DType::kUint8));
    last.input = first.output = static_cast<uint8_t*>(between);
    last.in_width = first.out.width;
    FEEDLINE_RETURN_IF_ERROR(run(first));
    return run(last);
  }

  const uint64_t key_;
  const Interpolations interpolations_;
  const ResizeChooser choose_;
  const bool antialias_;
  const bool always_rows_first_;
};

}  // namespace

std::vector<Arg> ResamplerArgs() {
  return {
      Interpolations::ForResizing(),
      Arg::Bool("antialias", "Widens the filter when shrinking, as Pillow always does.").Default(1),
      Arg::Bool("rows_first",
                "Always filters along the rows first, as PyTorch does, and Pillow before "
                "version 13.")
          .Default(0)};
}

OperatorOr NewResampler(const OpContext& context, int64_t height, int64_t width,
                        ResizeChooser choose) {
  FEEDLINE_ASSIGN(TensorSpec output, ImageSpec(context));
  output.shape[0] = height;
  output.shape[1] = width;
  FEEDLINE_ASSIGN(Interpolations interpolations,
                  Interpolations::Read(context.args, Interpolation::kHamming));
  return std::make_unique<Resampler>(context, std::move(output), std::move(interpolations),
                                     std::move(choose));
}

}  // namespace feedline::engine::pillow
