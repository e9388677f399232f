#include "core/tensor/buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "core/memory/block_pool.h"

namespace feedline::engine {
namespace {

constexpr size_t kAlignment = 64;

size_t CapacityFor(size_t bytes, const MemoryBudget& budget) {
  const size_t roomy = RoundUp(std::max<size_t>(WithHeadroom(bytes), 1), kAlignment);
  if (roomy < BlockPool::kSmallest) return roomy;
  const size_t size = BlockPool::SizeFor(std::max(bytes, BlockPool::kSmallest));
  return size <= budget.limit() / 2 ? size : std::max(bytes, BlockPool::kSmallest);
}

}  // namespace

void Buffer::Free::operator()(std::byte* block) const {
  if (capacity < BlockPool::kSmallest) return std::free(block);
  budget->blocks().Put(block, capacity);
}

absl::StatusOr<std::byte*> Buffer::Reserve(size_t bytes, MemoryBudget& budget) {
  if (bytes > capacity() / 4) idle_samples_ = 0;
  if (data_ != nullptr && bytes <= capacity()) return data_.get();
  Clear();
  const size_t size = CapacityFor(bytes, budget);
  FEEDLINE_ASSIGN(MemoryBudget::Charge charge, budget.Count(size));
  std::byte* const block = size < BlockPool::kSmallest
                               ? static_cast<std::byte*>(std::aligned_alloc(kAlignment, size))
                               : budget.blocks().Get(size);
  if (block == nullptr) return SystemError(ENOMEM, "cannot allocate " + FormatBytes(size));
  // Shedding comes after Get, or it might unmap the very block that was wanted.
  budget.ShedSpareMemory();
  data_ = {block, Free{&budget, size}};
  charge_ = std::move(charge);
  return block;
}

void Buffer::Clear() {
  MemoryBudget* const budget = data_ != nullptr ? data_.get_deleter().budget : nullptr;
  data_.reset();
  // A block that had stopped counting may find no room as a spare.
  if (charge_ == nullptr && budget != nullptr) budget->ShedSpareMemory();
  charge_.reset();
  idle_samples_ = 0;
}

void Buffer::Trim(size_t bytes) {
  if (capacity() > bytes) Clear();
}

void Buffer::EndSample() {
  constexpr int kMaxIdleSamples = 16;
  if (capacity() > kLargestKept && ++idle_samples_ > kMaxIdleSamples) Clear();
}

void Buffer::DropPages() {
  if (capacity() >= BlockPool::kSmallest) madvise(data_.get(), capacity(), MADV_DONTNEED);
}

void Buffer::CopyAndFree(std::span<const std::byte> from, std::byte* to) {
  constexpr size_t kPiece = size_t{1} << 20;
  const bool drops_pages = from.data() == data_.get() && capacity() >= BlockPool::kSmallest;
  for (size_t at = 0; at < from.size(); at += kPiece) {
    const size_t bytes = std::min(kPiece, from.size() - at);
    std::memcpy(to + at, from.data() + at, bytes);
    if (drops_pages) madvise(data_.get() + at, bytes, MADV_DONTNEED);
  }
  Clear();
}

}  // namespace feedline::engine
