#pragma once

// Marks a function that CPU code and GPU kernels share.
#ifdef __CUDACC__
#define FEEDLINE_HOST_DEVICE __host__ __device__
#else
#define FEEDLINE_HOST_DEVICE
#endif
