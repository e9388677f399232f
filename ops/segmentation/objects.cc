// Each row is cut into runs of one label, and runs that touch are joined by union-find.
#include "ops/segmentation/objects.h"

#include <algorithm>
#include <cstring>

#include "ops/framework/cancellation.h"

namespace feedline::engine {
namespace {

struct Run {
  int64_t label;
  int64_t parent;  // This is an earlier run of the same object, or the run itself.
  int32_t begin;
  int32_t end;
};

// Returns the first place after `x` whose value differs from that at `x`.
template <typename T>
int64_t EndOfRun(const T* row, int64_t x, int64_t width) {
  constexpr int64_t kAtOnce = 16 / sizeof(T);
  // Compare the row with itself shifted by one. The compiler makes that two words against two.
  while (x + kAtOnce < width && std::memcmp(row + x, row + x + 1, 16) == 0) x += kAtOnce;
  while (x + 1 < width && row[x] == row[x + 1]) ++x;
  return x + 1;
}

class Labeller {
 public:
  explicit Labeller(CpuSample& sample) : sample_(sample), shape_(sample.input(0).shape) {
    // For example, drop one channel.
    while (shape_.size() > 1 && shape_.back() == 1) shape_.pop_back();
    rows_ = Volume(shape_) / shape_.back();
  }

  template <typename T>
  absl::Status FindRuns(int64_t background) {
    FEEDLINE_ASSIGN(std::byte* const starts, sample_.Scratch((rows_ + 1) * sizeof(int64_t)));
    first_run_ = reinterpret_cast<int64_t*>(starts);
    first_run_[0] = 0;
    const int64_t width = shape_.back();
    for (int64_t row = 0; row < rows_; ++row) {
      const T* const labels = reinterpret_cast<const T*>(sample_.input(0).data) + row * width;
      for (int64_t x = 0, end = 0; x < width; x = end) {
        end = EndOfRun(labels, x, width);
        if (cancellation_.ShouldStop(end - x)) return absl::CancelledError();
        const auto label = Convert<int64_t>(labels[x]);
        if (label == background) continue;
        if (runs_.size() == runs_.capacity()) FEEDLINE_RETURN_IF_ERROR(Grow());
        runs_.push_back(
            {label, std::ssize(runs_), static_cast<int32_t>(x), static_cast<int32_t>(end)});
      }
      first_run_[row + 1] = std::ssize(runs_);
      if (first_run_[row + 1] > first_run_[row]) JoinWithEarlierRows(row);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::span<MaskObject>> Collect() {
    // From here on, `parent` is the number of the object.
    size_t count = 0;
    for (int64_t i = 0; i < std::ssize(runs_); ++i)
      runs_[i].parent =
          runs_[i].parent == i ? static_cast<int64_t>(count++) : runs_[runs_[i].parent].parent;
    const size_t rank = sample_.input(0).shape.size();
    FEEDLINE_ASSIGN(std::byte* const objects_at, sample_.Scratch(count * sizeof(MaskObject)));
    FEEDLINE_ASSIGN(std::byte* const corners_at,
                    sample_.Scratch(2 * count * rank * sizeof(int32_t)));
    const std::span objects(reinterpret_cast<MaskObject*>(objects_at), count);
    for (size_t i = 0; i < count; ++i) {
      if (cancellation_.ShouldStop()) return absl::CancelledError();
      int32_t* const corners = reinterpret_cast<int32_t*>(corners_at) + 2 * i * rank;
      objects[i] = {0, {corners, rank}, {corners + rank, rank}};
      std::fill_n(corners, shape_.size(), std::numeric_limits<int32_t>::max());
      std::fill_n(corners + shape_.size(), rank - shape_.size(), 0);
      std::fill_n(corners + rank, rank, 1);
    }
    for (int64_t row = 0; row < rows_; ++row) {
      for (const Run& run : RunsOf(row)) {
        if (cancellation_.ShouldStop()) return absl::CancelledError();
        MaskObject& object = objects[run.parent];
        object.label = run.label;
        const auto extend = [&](size_t axis, int64_t begin, int64_t end) {
          object.start[axis] = std::min(object.start[axis], static_cast<int32_t>(begin));
          object.end[axis] = std::max(object.end[axis], static_cast<int32_t>(end));
        };
        extend(shape_.size() - 1, run.begin, run.end);
        int64_t rest = row;
        for (size_t axis = shape_.size() - 1; axis-- > 0; rest /= shape_[axis])
          extend(axis, rest % shape_[axis], rest % shape_[axis] + 1);
      }
    }
    return objects;
  }

 private:
  absl::Status Grow() {
    const size_t capacity = std::max<size_t>(2 * runs_.size(), 1024);
    FEEDLINE_ASSIGN(charge_, sample_.budget().Take(capacity * sizeof(Run)));
    runs_.reserve(capacity);
    return absl::OkStatus();
  }

  std::span<Run> RunsOf(int64_t row) {
    return std::span(runs_).subspan(first_run_[row], first_run_[row + 1] - first_run_[row]);
  }

  int64_t Root(int64_t run) {
    while (runs_[run].parent != run) run = runs_[run].parent = runs_[runs_[run].parent].parent;
    return run;
  }

  void JoinWithEarlierRows(int64_t row) {
    int64_t step = 1;
    for (size_t axis = shape_.size() - 1; axis-- > 0; step *= shape_[axis]) {
      if (row / step % shape_[axis] == 0) continue;
      int64_t a = first_run_[row - step];
      for (int64_t b = first_run_[row];
           a < first_run_[row - step + 1] && b < first_run_[row + 1];) {
        if (runs_[a].label == runs_[b].label && runs_[a].begin < runs_[b].end &&
            runs_[b].begin < runs_[a].end) {
          const auto [first, second] = std::minmax({Root(a), Root(b)});
          runs_[second].parent = first;
        }
        ++(runs_[a].end < runs_[b].end ? a : b);
      }
    }
  }

  CpuSample& sample_;
  Shape shape_;
  int64_t rows_;
  int64_t* first_run_ = nullptr;  // This has an entry for each row.
  MemoryBudget::Charge charge_;
  std::vector<Run> runs_;
  CancellationCheck cancellation_;
};

}  // namespace

absl::StatusOr<std::span<MaskObject>> FindObjects(CpuSample& sample, int64_t background) {
  if (Volume(sample.input(0).shape) == 0) return std::span<MaskObject>();
  Labeller labeller(sample);
  FEEDLINE_RETURN_IF_ERROR(VisitDType(sample.input(0).dtype, [&](auto zero) {
    if constexpr (std::is_integral_v<decltype(zero)>) {
      return labeller.FindRuns<decltype(zero)>(background);
    } else {
      return Invalid("a mask must be integers");
    }
  }));
  return labeller.Collect();
}

}  // namespace feedline::engine
