// The base of every operator that runs on both the CPU and the GPU.
//
// Such an operator handles a sample in two steps, which are the same on both devices.
//
//   The shape step, Describe, reads arguments and shapes, refuses what is wrong, and returns the
//   shapes of the outputs. It keeps what it has worked out in a Description.
//   The emit step, Emit, turns that description into jobs. See ops/framework/work.h.
//
// The steps are apart because a batch on the GPU gets its memory only when all its shapes are
// known. Each step runs once for a sample.
//
// The simplest Description is itself a job with the members `input` and `output`. Then there is no
// need to write Emit: the base points them at input 0 and output 0, and runs the job.
//
// For window pushdown on the CPU, a Description may have either or both of these:
//   std::optional<Window> WindowRead() const;   the only part of input 0 that its jobs will read
//   Window wanted;                              set by the base to the only part of output 0 that
//                                               will be read, or left empty if all of it will be
#pragma once

#include <any>
#include <memory>
#include <vector>

#include "core/schema/schema.h"
#include "ops/framework/work.h"

namespace feedline::engine {

// The part of JobOperator that does not depend on the type of the description.
class JobOperatorBase {
 protected:
  // The descriptions of one batch on the GPU.
  class Rows {
   public:
    virtual ~Rows() = default;
    virtual absl::StatusOr<OutputShapes> Describe(const Sample& sample, int row) = 0;
    virtual absl::Status Emit(const Sample& sample, int row, Work& work) = 0;
  };

  JobOperatorBase(std::vector<bool> inputs_on_gpu, std::vector<TensorSpec> outputs)
      : outputs_(std::move(outputs)), inputs_on_gpu_(std::move(inputs_on_gpu)) {}

  const std::vector<TensorSpec>& outputs() const { return outputs_; }
  const TensorSpec& output(int index = 0) const { return outputs_[index]; }
  const std::vector<bool>& inputs_on_gpu() const { return inputs_on_gpu_; }

  static absl::Status EmitOnCpu(CpuSample& sample, const OutputShapes& shapes,
                                absl::FunctionRef<absl::Status(Work&)> emit);
  std::unique_ptr<Launcher> LauncherFor(std::unique_ptr<Rows> rows,
                                        const LauncherEnvironment& environment) const;

 private:
  class JobLauncher;

  const std::vector<TensorSpec> outputs_;
  const std::vector<bool> inputs_on_gpu_;
};

// Serves as the Description of an operator whose emit step needs only the sample and the shapes of
// the outputs.
struct NoDescription {};

// `Kind` is SampleOperator or BatchOperator.
template <typename Description = NoDescription, typename Kind = SampleOperator>
class JobOperator : public Kind, public JobOperatorBase {
 public:
  JobOperator(const OpContext& context, TensorSpec output)
      : JobOperatorBase(context.inputs_on_gpu, {std::move(output)}) {}
  // `inputs_on_gpu` has an entry for each input, as in OpContext.
  JobOperator(std::vector<bool> inputs_on_gpu, std::vector<TensorSpec> outputs)
      : JobOperatorBase(std::move(inputs_on_gpu), std::move(outputs)) {}

  std::vector<TensorSpec> Outputs() const final { return outputs(); }

  absl::Status Run(CpuSample& sample) const final {
    return WithDescription(sample, [&](Described& described) -> absl::Status {
      FEEDLINE_RETURN_IF_ERROR(described.shapes.status());
      return EmitOnCpu(sample, *described.shapes,
                       [&](Work& work) { return Emit(sample, described.description, work); });
    });
  }

  absl::StatusOr<std::unique_ptr<Launcher>> NewLauncher(
      const LauncherEnvironment& environment) const final {
    return LauncherFor(std::make_unique<TypedRows>(*this, environment.max_batch_size), environment);
  }

  // These three override those of SampleOperator. BatchOperator has no such methods, so they cannot
  // be marked `override`.
  // NOLINTBEGIN(modernize-use-override)
  bool writes_part() const { return kWritesPart; }
  bool reads_part() const { return kReadsPart; }
  std::optional<Window> WindowRead([[maybe_unused]] const Sample& sample) const {
    if constexpr (kReadsPart) {
      return WithDescription(sample, [](const Described& described) {
        // A sample that cannot be described fails when its turn comes to run.
        return described.shapes.ok() ? described.description.WindowRead() : std::nullopt;
      });
    }
    return std::nullopt;
  }
  // NOLINTEND(modernize-use-override)

 protected:
  // This is the shape step. It may read argument inputs, but only the shapes of regular inputs,
  // whose data may not exist yet. `description` is value-initialised.
  virtual absl::StatusOr<OutputShapes> Describe(const Sample& sample,
                                                Description& description) const = 0;

  // This is the emit step. The default runs a Description that is itself a job.
  virtual absl::Status Emit(const Sample& /*sample*/, [[maybe_unused]] Description& description,
                            [[maybe_unused]] Work& work) const {
    if constexpr (kIsJob) {
      description.input = static_cast<decltype(description.input)>(work.Input(0));
      FEEDLINE_ASSIGN(void* const output, work.Output(0));
      description.output = static_cast<decltype(description.output)>(output);
      work.Run(description);
      return absl::OkStatus();
    }
    return absl::InternalError("its description is not a job, so it must have an emit step");
  }

 private:
  static constexpr bool kIsJob = requires(Description job) {
    job.input;
    job.output;
  };
  static constexpr bool kReadsPart = requires(Description job) { job.WindowRead(); };
  static constexpr bool kWritesPart = requires(Description job) { job.wanted; };

  struct Described {
    Described(const JobOperator& op, const Sample& sample)
        : shapes(op.Describe(sample, description)) {}

    Description description{};
    absl::StatusOr<OutputShapes> shapes;
  };

  // Calls `use` with the sample's description. Window pushdown may ask about a sample before it
  // runs, and then the description is kept until it does run.
  template <typename Use>
  auto WithDescription(const Sample& sample, Use use) const {
    const auto note_wanted = [&](Described& described) -> Described& {
      if constexpr (kWritesPart) {
        if (described.shapes.ok())
          described.description.wanted =
              sample.Wanted(described.shapes->front()).value_or(Window());
      }
      return described;
    };
    if constexpr (kReadsPart) {
      if (std::any* const kept = sample.kept()) {
        if (!kept->has_value()) kept->emplace<Described>(*this, sample);
        return use(note_wanted(*std::any_cast<Described>(kept)));
      }
    }
    Described described(*this, sample);
    return use(note_wanted(described));
  }

  class TypedRows final : public Rows {
   public:
    TypedRows(const JobOperator& op, int rows) : op_(op), descriptions_(rows) {}

    absl::StatusOr<OutputShapes> Describe(const Sample& sample, int row) override {
      return op_.Describe(sample, descriptions_[row] = Description{});
    }
    absl::Status Emit(const Sample& sample, int row, Work& work) override {
      return op_.Emit(sample, descriptions_[row], work);
    }

   private:
    const JobOperator& op_;
    std::vector<Description> descriptions_;
  };
};

}  // namespace feedline::engine
