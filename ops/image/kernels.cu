#include "core/cuda/launch.cuh"
#include "ops/image/resize/resample_kernel.cuh"
#include "ops/image/resize/resize_axis_job.h"
#include "ops/image/window_job.h"

namespace feedline::engine::cuda {

template int LaunchJobs(const ResizeTableJob*, int, int64_t, void*);
template int LaunchJobs(const ResizePassJob*, int, int64_t, void*);
template int LaunchJobs(const PerItem<WindowJob>*, int, int64_t, void*);

template int LaunchTiles(const ResampleJob<uint8_t, 1>*, const Tile*, int, void*);
template int LaunchTiles(const ResampleJob<uint8_t, 3>*, const Tile*, int, void*);
template int LaunchTiles(const ResampleJob<float, 1>*, const Tile*, int, void*);
template int LaunchTiles(const ResampleJob<float, 3>*, const Tile*, int, void*);
template int LaunchTiles(const ResampleJob<Half, 1>*, const Tile*, int, void*);
template int LaunchTiles(const ResampleJob<Half, 3>*, const Tile*, int, void*);
template int LaunchTiles(const ResampleJob<BFloat16, 1>*, const Tile*, int, void*);
template int LaunchTiles(const ResampleJob<BFloat16, 3>*, const Tile*, int, void*);

}  // namespace feedline::engine::cuda
