// Files that are read through a descriptor.
#pragma once

#include <sys/stat.h>

#include "common/unique_fd.h"
#include "core/storage/file.h"

namespace feedline::engine {

FileInfo InfoFromStat(const struct stat& info);

// Takes over the descriptor. Refuses anything but a regular file.
absl::StatusOr<File> FileFromDescriptor(UniqueFd fd);

}  // namespace feedline::engine
