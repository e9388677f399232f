// The daemon's operator new and operator delete. They are malloc and free, but report to the heap
// account of the thread's task, if it has one. See core/memory/heap_account.h.
#include <malloc.h>

#include <cstdlib>
#include <new>

#include "core/memory/heap_account.h"

// ThreadSanitizer must see that an allocation comes straight from gRPC, whose locks it cannot see.
#ifndef __SANITIZE_THREAD__

namespace {

using feedline::engine::HeapAccount;

HeapAccount* CurrentAccount() { return feedline::engine::Task::Current().heap; }

void* AllocateCounted(size_t bytes) noexcept {
  void* const block = std::malloc(bytes);
  if (HeapAccount* const account = CurrentAccount())
    account->Add(static_cast<int64_t>(malloc_usable_size(block)));
  return block;
}

void FreeCounted(void* block) noexcept {
  if (HeapAccount* const account = CurrentAccount())
    account->Add(-static_cast<int64_t>(malloc_usable_size(block)));
  std::free(block);
}

void* AllocateOrThrow(size_t bytes) {
  if (HeapAccount* const account = CurrentAccount();
      account != nullptr && bytes >= HeapAccount::kLargeAllocation) {
    const absl::Status status = account->Settle(bytes);
    if (!status.ok()) throw feedline::engine::AllocationRefused(status);
  }
  void* const block = AllocateCounted(bytes);
  if (block == nullptr) throw std::bad_alloc();
  return block;
}

}  // namespace

// A sanitizer brings its own version of each form, so all of them must be replaced.
void* operator new(size_t bytes) { return AllocateOrThrow(bytes); }
void* operator new[](size_t bytes) { return AllocateOrThrow(bytes); }
void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return AllocateCounted(bytes);
}
void* operator new[](size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return AllocateCounted(bytes);
}
void operator delete(void* block) noexcept { FreeCounted(block); }
void operator delete[](void* block) noexcept { FreeCounted(block); }
void operator delete(void* block, size_t /*bytes*/) noexcept { FreeCounted(block); }
void operator delete[](void* block, size_t /*bytes*/) noexcept { FreeCounted(block); }
void operator delete(void* block, const std::nothrow_t& /*tag*/) noexcept { FreeCounted(block); }
void operator delete[](void* block, const std::nothrow_t& /*tag*/) noexcept { FreeCounted(block); }

#endif
