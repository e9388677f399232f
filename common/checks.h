// The checks that `feedline doctor` runs in its own process, and also has the daemon run in the
// daemon's.
#pragma once

#include <absl/strings/str_cat.h>
#include <dlfcn.h>
#include <sys/resource.h>

#include <string>

#include "feedline/v1/service.pb.h"

namespace feedline {

inline v1::Finding NewFinding(const std::string& subject, v1::Finding::Level level,
                              const std::string& detail, const std::string& fix = "") {
  v1::Finding finding;
  finding.set_subject(subject);
  finding.set_level(level);
  finding.set_detail(detail);
  finding.set_fix(fix);
  return finding;
}

// Checks NVIDIA's driver without creating a context on any GPU. It needs no CUDA header, so that a
// build without CUDA can report on the driver too.
inline v1::Finding CheckDriver() {
  const auto lacking = [](const std::string& detail, const std::string& fix) {
    return NewFinding("driver", v1::Finding::NO_GPU, detail, fix);
  };
  void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  if (library == nullptr) {
    return lacking(dlerror(),
                   "install NVIDIA's driver 580 or later; give a container the nvidia runtime");
  }
  const auto init = reinterpret_cast<int (*)(unsigned)>(dlsym(library, "cuInit"));
  const auto get_version = reinterpret_cast<int (*)(int*)>(dlsym(library, "cuDriverGetVersion"));
  int version = 0;
  if (init == nullptr || get_version == nullptr || get_version(&version) != 0)
    return lacking("libcuda.so.1 is a stub", "take CUDA's stubs folder off LD_LIBRARY_PATH");
  const std::string detail = absl::StrCat("for CUDA ", version / 1000, ".", version % 1000 / 10);
  if (version < 13000) return lacking(detail, "upgrade NVIDIA's driver to 580 or later");
  if (const int error = init(0); error != 0) {
    return lacking(absl::StrCat(detail, ", but it finds no GPU (error ", error, ")"),
                   "check CUDA_VISIBLE_DEVICES, and that this user can open /dev/nvidia*");
  }
  return NewFinding("driver", v1::Finding::FINE, detail);
}

inline v1::Finding CheckOpenFiles(rlim_t wanted) {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  const std::string detail = absl::StrCat("up to ", files.rlim_cur);
  if (files.rlim_cur >= wanted) return NewFinding("open files", v1::Finding::FINE, detail);
  return NewFinding("open files", v1::Finding::WARNING, detail,
                    absl::StrCat("raise it to ", wanted, " with `ulimit -n` or LimitNOFILE="));
}

}  // namespace feedline
