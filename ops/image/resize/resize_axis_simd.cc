// All lanes of a vector share their weights. They are neighbours after the axis where there are
// enough of those, and otherwise lines of the tensor, transposed.
#include <algorithm>
#include <vector>

#include "ops/image/resize/resize_axis_job.h"
#include "ops/image/resize/resize_table.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/image/resize/resize_axis_simd.cc"
#include <hwy/foreach_target.h>  // This must come before highway.h.
#include <hwy/highway.h>

#include "ops/float_rows_inl.h"

HWY_BEFORE_NAMESPACE();
namespace feedline::engine::HWY_NAMESPACE {
namespace {

constexpr int64_t kLines = 16;
constexpr int64_t kPiece = 1024;

// Computes the sums for output `at`. `source(i)` gives `count` floats of input i.
template <typename Source>
HWY_INLINE void Sum(const ResizeTable& table, int64_t at, int64_t count, Source source,
                    float* HWY_RESTRICT sums) {
  std::fill_n(sums, count, 0.0F);
  for (int tap = 0; tap < table.taps; ++tap) {
    const float weight = table.weights[at * table.taps + tap];
    if (weight == 0) continue;  // Zero times infinity would not be zero.
    const float* const from = source(table.first[at] + tap);
    for (int64_t i = 0; i < count; ++i) sums[i] += weight * from[i];
  }
}

void ResizeRows(const ResizeAxisJob& job, const ResizeTable& table) {
  float line[kPiece];
  float sums[kPiece];
  for (int64_t outer = 0; outer < job.outer; ++outer) {
    for (int64_t x = 0; x < job.inner; x += kPiece) {
      const int64_t count = std::min(kPiece, job.inner - x);
      const auto source = [&](int64_t i) -> const float* {
        const int64_t first = (outer * job.in_extent + i) * job.inner + x;
        if (job.in_type == DType::kFloat32) return static_cast<const float*>(job.input) + first;
        LoadFloats(job.input, job.in_type, first, count, line);
        return line;
      };
      for (int64_t at = 0; at < job.out_extent; ++at) {
        Sum(table, at, count, source, sums);
        StoreFloats(sums, count, job.output, job.out_type,
                    (outer * job.out_extent + at) * job.inner + x);
      }
    }
  }
}

// `rows` and `columns` must be multiples of 4.
void Transpose(const float* from, int64_t rows, int64_t columns, float* HWY_RESTRICT to) {
  const hn::Full128<float> d;
  for (int64_t row = 0; row < rows; row += 4) {
    for (int64_t column = 0; column < columns; column += 4) {
      hn::Vec<decltype(d)> v[4];
      hn::Vec<decltype(d)> half[4];
      for (int i = 0; i < 4; ++i) v[i] = hn::LoadU(d, from + (row + i) * columns + column);
      for (size_t i = 0; i < 2; ++i) Zip<float>(v[i], v[i + 2], half[2 * i], half[2 * i + 1]);
      for (size_t i = 0; i < 2; ++i) Zip<float>(half[i], half[i + 2], v[2 * i], v[2 * i + 1]);
      for (int i = 0; i < 4; ++i) hn::StoreU(v[i], d, to + (column + i) * rows + row);
    }
  }
}

void ResizeLines(const ResizeAxisJob& job, const ResizeTable& table) {
  const int64_t in_length = job.in_extent * job.inner;
  const int64_t out_length = job.out_extent * job.inner;
  const int64_t in_pitch = (in_length + 3) / 4 * 4;
  const int64_t out_pitch = (out_length + 3) / 4 * 4;
  std::vector<float> a(kLines * std::max(in_pitch, out_pitch));
  std::vector<float> b(a.size());
  for (int64_t outer = 0; outer < job.outer; outer += kLines) {
    const int64_t lines = std::min(kLines, job.outer - outer);
    for (int64_t i = 0; i < lines; ++i)
      LoadFloats(job.input, job.in_type, (outer + i) * in_length, in_length, &a[i * in_pitch]);
    Transpose(a.data(), kLines, in_pitch, b.data());
    for (int64_t at = 0; at < job.out_extent; ++at) {
      for (int64_t c = 0; c < job.inner; ++c) {
        float sums[kLines];
        Sum(
            table, at, kLines, [&](int64_t i) { return &b[(i * job.inner + c) * kLines]; }, sums);
        std::copy_n(sums, kLines, &a[(at * job.inner + c) * kLines]);
      }
    }
    Transpose(a.data(), out_pitch, kLines, b.data());
    for (int64_t i = 0; i < lines; ++i)
      StoreFloats(&b[i * out_pitch], out_length, job.output, job.out_type,
                  (outer + i) * out_length);
  }
}

}  // namespace

void ResizeAxisOnTarget(const ResizeAxisJob& job) {
  constexpr int64_t kLongestLine = 1 << 15;  // This bounds the scratch memory.
  thread_local ResizeTable table;
  table.Build(job.axis, job.in_extent, job.out_extent);
  const int64_t line = std::max(job.in_extent, job.out_extent) * job.inner;
  if (job.inner < kLines && line <= kLongestLine) return ResizeLines(job, table);
  ResizeRows(job, table);
}

}  // namespace feedline::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace feedline::engine {

HWY_EXPORT(ResizeAxisOnTarget);

void ResizeAxisJob::RunOnCpu() const { HWY_DYNAMIC_DISPATCH(ResizeAxisOnTarget)(*this); }

}  // namespace feedline::engine
#endif
