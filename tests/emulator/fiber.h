// A function with a stack of its own, which can pause. Each waiting GPU thread holds one.
//
// Fibers are never destroyed. Like all of the emulator, they are used under its lock.
#pragma once

#include <boost/context/fiber.hpp>
#include <cstddef>
#include <cstdint>

#include "tests/emulator/kernel_calls.h"

namespace emulator {

class Fiber {
 public:
  // `body` starts at the first Resume, and must not return. There are at most kMaxThreads fibers.
  explicit Fiber(void (*body)(Fiber& self));

  // Runs the fiber until it calls Pause.
  void Resume();
  void Pause();

  // Returns whether the address is on any fiber's stack. It needs no lock.
  static bool IsOnStack(const void* address) {
    return reinterpret_cast<uintptr_t>(address) - stacks_ < kMaxThreads * kStackSize;
  }

 private:
  static constexpr size_t kStackSize = size_t{256} << 10;
  static const uintptr_t stacks_;  // All stacks lie in one range of addresses.

  struct Stack {
    const void* bottom = nullptr;
    size_t size = 0;
  };

  // These tell AddressSanitizer of a switch of stacks, in a build that has it.
  static void BeforeSwitch(void** state, Stack to);
  static void AfterSwitch(void* state, Stack* from);

  boost::context::fiber paused_;
  boost::context::fiber caller_;
  Stack stack_;
  Stack caller_stack_;
};

}  // namespace emulator
