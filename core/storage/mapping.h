// The fastest way from the page cache to a client's slot: out of a mapping, past the CPU's caches.
#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "core/storage/file.h"

namespace feedline::engine {

// Copies bytes that this process will not read again.
void CopyPastCache(std::span<const std::byte> from, std::byte* to);

// Maps the first `size` bytes of `file`, whose descriptor is `fd` and which must outlive the
// result. If the file shrinks or fails, a read gives an error and not a SIGBUS. Returns null if the
// system refuses, or if the daemon's mappings have reached their limit.
std::unique_ptr<FileBackend> MapFile(const FileBackend& file, int fd, size_t size);

}  // namespace feedline::engine
