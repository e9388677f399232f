// What we use of the C library that glibc 2.28 lacks. The wheel is built against that release.
#pragma once

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <filesystem>
#include <string>
#include <vector>

#ifndef F_SEAL_FUTURE_WRITE
#define F_SEAL_FUTURE_WRITE 0x0010
#endif

#if !__GLIBC_PREREQ(2, 30)
inline pid_t gettid() { return static_cast<pid_t>(syscall(SYS_gettid)); }
#endif

#if !__GLIBC_PREREQ(2, 34)
// Closes every descriptor from `lowest` on. No other thread may be opening files.
inline void closefrom(int lowest) {
  // They are listed first, because the listing has a descriptor of its own.
  std::vector<int> descriptors;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", ignored))
    descriptors.push_back(std::stoi(entry.path().filename()));
  for (const int descriptor : descriptors) {
    if (descriptor >= lowest) close(descriptor);
  }
}
#endif
