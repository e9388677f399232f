#include "tests/emulator/fiber.h"

#include <sanitizer/common_interface_defs.h>
#include <sys/mman.h>
#include <unistd.h>

#include <utility>

#include "tests/emulator/machine.h"

#pragma weak __sanitizer_start_switch_fiber
#pragma weak __sanitizer_finish_switch_fiber

namespace emulator {
namespace {

// Hands Boost a stack that exists already.
struct BorrowedStack {
  // NOLINTBEGIN(readability-identifier-naming): Boost's names.
  boost::context::stack_context allocate() const { return stack; }
  void deallocate(boost::context::stack_context& /*stack*/) const {}
  // NOLINTEND(readability-identifier-naming)

  boost::context::stack_context stack;
};

}  // namespace

const uintptr_t Fiber::stacks_ =
    reinterpret_cast<uintptr_t>(mmap(nullptr, kMaxThreads* kStackSize, PROT_NONE,
                                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));

Fiber::Fiber(void (*body)(Fiber&)) {
  static size_t count = 0;
  const size_t index = count++;
  const size_t guard = getpagesize();
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  char* const bottom = reinterpret_cast<char*>(stacks_) + index * kStackSize + guard;
  Require(index < kMaxThreads && mprotect(bottom, kStackSize - guard, PROT_READ | PROT_WRITE) == 0,
          "the emulator needs memory");
  // Stagger the tops of the stacks. Otherwise they would all compete for the same cache sets.
  stack_ = {bottom, kStackSize - guard - index % 128 * 256};
  boost::context::stack_context stack;
  stack.size = stack_.size;
  stack.sp = bottom + stack_.size;
  paused_ = {std::allocator_arg, BorrowedStack{stack},
             [this, body](boost::context::fiber&& caller) {
               AfterSwitch(nullptr, &caller_stack_);
               caller_ = std::move(caller);
               body(*this);
               return std::move(caller_);
             }};
}

void Fiber::Resume() {
  void* state = nullptr;
  BeforeSwitch(&state, stack_);
  paused_ = std::move(paused_).resume();
  AfterSwitch(state, &stack_);
}

void Fiber::Pause() {
  void* state = nullptr;
  BeforeSwitch(&state, caller_stack_);
  caller_ = std::move(caller_).resume();
  AfterSwitch(state, &caller_stack_);
}

void Fiber::BeforeSwitch(void** state, Stack to) {
  if (__sanitizer_start_switch_fiber == nullptr) return;
  __sanitizer_start_switch_fiber(state, to.bottom, to.size);
}

void Fiber::AfterSwitch(void* state, Stack* from) {
  if (__sanitizer_finish_switch_fiber == nullptr) return;
  __sanitizer_finish_switch_fiber(state, &from->bottom, &from->size);
}

}  // namespace emulator
