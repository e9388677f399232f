// All lanes of a vector share their weights. They are neighbours after the axis where there are
// enough of those, and otherwise lines of the tensor, transposed.
#include <algorithm>

#include "ops/framework/cancellation.h"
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
  CancellationCheck cancellation;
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
        if (cancellation.ShouldStop(count * table.taps)) return;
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

// Returns the number of floats in each of ResizeLines' two buffers, or 0 if it does not suit the
// job.
int64_t LineBufferFloats(const ResizeAxisJob& job) {
  constexpr int64_t kLongestLine = 1 << 15;  // This bounds the scratch memory.
  const int64_t line = std::max(job.in_extent, job.out_extent) * job.inner;
  return job.inner < kLines && line <= kLongestLine ? kLines * ((line + 3) / 4 * 4) : 0;
}

void ResizeLines(const ResizeAxisJob& job, const ResizeTable& table, float* scratch) {
  const int64_t in_length = job.in_extent * job.inner;
  const int64_t out_length = job.out_extent * job.inner;
  const int64_t in_pitch = (in_length + 3) / 4 * 4;
  const int64_t out_pitch = (out_length + 3) / 4 * 4;
  float* const a = scratch;
  float* const b = a + LineBufferFloats(job);
  std::fill(a, b, 0.0F);  // The last lines may not fill all lanes.
  for (int64_t outer = 0; outer < job.outer && !IsCancelled(); outer += kLines) {
    const int64_t lines = std::min(kLines, job.outer - outer);
    for (int64_t i = 0; i < lines; ++i)
      LoadFloats(job.input, job.in_type, (outer + i) * in_length, in_length, &a[i * in_pitch]);
    Transpose(a, kLines, in_pitch, b);
    for (int64_t at = 0; at < job.out_extent; ++at) {
      for (int64_t c = 0; c < job.inner; ++c) {
        float sums[kLines];
        Sum(
            table, at, kLines, [&](int64_t i) { return &b[(i * job.inner + c) * kLines]; }, sums);
        std::copy_n(sums, kLines, &a[(at * job.inner + c) * kLines]);
      }
    }
    Transpose(a, out_pitch, kLines, b);
    for (int64_t i = 0; i < lines; ++i)
      StoreFloats(&b[i * out_pitch], out_length, job.output, job.out_type,
                  (outer + i) * out_length);
  }
}

}  // namespace

// The scratch memory holds the buffers of ResizeLines, and then the table.
size_t ResizeAxisBytesOnTarget(const ResizeAxisJob& job) {
  return 2 * LineBufferFloats(job) * sizeof(float) +
         ResizeTable::Bytes(ResizeTableJob::For(job.axis, job.in_extent, job.out_extent));
}

void ResizeAxisOnTarget(const ResizeAxisJob& job, float* scratch) {
  const ResizeTable table(ResizeTableJob::For(job.axis, job.in_extent, job.out_extent),
                          scratch + 2 * LineBufferFloats(job));
  if (IsCancelled()) return;
  LineBufferFloats(job) > 0 ? ResizeLines(job, table, scratch) : ResizeRows(job, table);
}

}  // namespace feedline::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace feedline::engine {

HWY_EXPORT(ResizeAxisBytesOnTarget);
HWY_EXPORT(ResizeAxisOnTarget);

size_t ResizeAxisJob::CpuScratchBytes() const {
  return HWY_DYNAMIC_DISPATCH(ResizeAxisBytesOnTarget)(*this);
}

void ResizeAxisJob::RunOnCpu(void* scratch) const {
  HWY_DYNAMIC_DISPATCH(ResizeAxisOnTarget)(*this, static_cast<float*>(scratch));
}

}  // namespace feedline::engine
#endif
