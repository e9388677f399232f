#include "core/cuda/launch.cuh"
#include "ops/pillow/crop_job.h"
#include "ops/pillow/levels_job.h"
#include "ops/pillow/patch_job.h"
#include "ops/pillow/pixel_jobs.h"
#include "ops/pillow/resample_job.h"
#include "ops/pillow/warp_job.h"

namespace feedline::engine::cuda {

template int LaunchJobs(const pillow::BoxBlurJob*, int, int64_t, void*);
template int LaunchJobs(const pillow::CropJob*, int, int64_t, void*);
template int LaunchJobs(const pillow::GrayJob*, int, int64_t, void*);
template int LaunchJobs(const pillow::HueJob*, int, int64_t, void*);
template int LaunchJobs(const pillow::LevelsJob*, int, int64_t, void*);
template int LaunchJobs(const pillow::PatchJob*, int, int64_t, void*);
template int LaunchJobs(const pillow::ResampleJob*, int, int64_t, void*);
template int LaunchJobs(const pillow::SaturationJob*, int, int64_t, void*);
template int LaunchJobs(const pillow::SharpnessJob*, int, int64_t, void*);
template int LaunchJobs(const pillow::WarpJob*, int, int64_t, void*);

}  // namespace feedline::engine::cuda
