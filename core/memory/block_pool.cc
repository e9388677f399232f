#include "core/memory/block_pool.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>

namespace feedline::engine {
namespace {

constexpr size_t kHugeBlock = size_t{16} << 20;
// A vector load at the end of a block may reach a little past it.
constexpr size_t kPadding = 4096;

}  // namespace

size_t BlockPool::SizeFor(size_t bytes) {
  const size_t step = std::max<size_t>(std::bit_floor(bytes) / (bytes > kHugeBlock ? 16 : 4), 1);
  return (bytes + step - 1) / step * step;
}

std::byte* BlockPool::Get(size_t size) {
  {
    const MutexLock lock(mutex_);
    if (const auto found = spares_.find(size); found != spares_.end() && !found->second.empty()) {
      std::byte* const block = found->second.back().block;
      found->second.pop_back();
      spare_bytes_ -= size;
      return block;
    }
  }
  void* const block =
      mmap(nullptr, size + kPadding, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (block == MAP_FAILED) return nullptr;
  // Such a block is often new, and faulting in small pages costs more than the work on it.
  if (size > kHugeBlock) madvise(block, size, MADV_HUGEPAGE);
  return static_cast<std::byte*>(block);
}

void BlockPool::Put(std::byte* block, size_t size) {
  const MutexLock lock(mutex_);
  spares_[size].push_back({block, round_});
  spare_bytes_ += size;
}

void BlockPool::Release(size_t bytes) {
  const MutexLock lock(mutex_);
  Unmap(bytes, UINT64_MAX);
}

void BlockPool::ReleaseUnused() {
  const MutexLock lock(mutex_);
  Unmap(SIZE_MAX, round_++);
}

void BlockPool::Unmap(size_t bytes, uint64_t round) {
  size_t unmapped = 0;
  for (auto& [size, spares] : spares_) {
    for (; unmapped < bytes && !spares.empty() && spares.front().round < round; unmapped += size) {
      munmap(spares.front().block, size + kPadding);
      spares.pop_front();
      spare_bytes_ -= size;
    }
  }
}

}  // namespace feedline::engine
