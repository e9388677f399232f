#include "tests/emulator/access_checks.h"

#include <link.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <map>
#include <string>
#include <vector>

#include "tests/emulator/fiber.h"
#include "tests/emulator/grid.h"
#include "tests/emulator/machine.h"

namespace emulator {
namespace {

enum class Kind { kRead, kWrite, kAtomic };

struct Range {
  Range() = default;
  Range(uintptr_t begin, size_t size) : begin(begin), end(begin + size) {}
  Range(const void* start, size_t size) : Range(reinterpret_cast<uintptr_t>(start), size) {}

  bool Holds(Range other) const { return begin <= other.begin && other.end <= end; }
  size_t size() const { return end - begin; }

  uintptr_t begin = 0;
  uintptr_t end = 0;
};

// Who made an access, and when. Time is a count of the barriers so far, and never starts again, so
// that nothing has to be cleared between blocks.
class Stamp {
 public:
  Stamp() = default;
  Stamp(uint64_t time, int thread, Kind kind)
      : bits_((time * kMaxThreads + thread) * 4 + static_cast<int>(kind)) {}

  uint64_t time() const { return bits_ / 4 / kMaxThreads; }
  int thread() const { return static_cast<int>(bits_ / 4 % kMaxThreads); }
  int warp() const { return thread() / kWarpSize; }
  Kind kind() const { return static_cast<Kind>(bits_ % 4); }
  bool operator==(const Stamp&) const = default;

 private:
  uint64_t bits_ = 0;
};

// The accesses to one byte of shared memory that a later access could race with.
struct History {
  bool operator==(const History&) const = default;

  Stamp write;
  // Reads, or atomics. Two threads are enough, of different warps if there are such: whichever
  // thread writes next, one of the two is another's.
  Stamp first;
  Stamp second;
};

// A shared library of kernels. Its variables without an initial value are its shared memory.
struct Module {
  Range constants;
  Range shared;
  std::vector<History> histories;
};

// Says which accesses of the block happened before the running thread's next one.
struct Clock {
  bool IsBefore(Stamp access) const {
    if (access.time() < barrier || access.thread() == thread) return true;
    return access.warp() == thread / kWarpSize &&
           (access.time() < warps[access.warp()] ||
            access.time() < lanes[thread][access.thread() % kWarpSize]);
  }

  int thread = 0;
  uint64_t now = 0;
  uint64_t block_start = 0;
  uint64_t barrier = 0;
  // When each warp last met as a whole.
  std::array<uint64_t, kMaxThreads / kWarpSize> warps{};
  // When each thread last met each lane of its warp, directly or through others.
  std::array<std::array<uint64_t, kWarpSize>, kMaxThreads> lanes{};
};

constexpr size_t kPage = 4096;

Clock clock;
Module* module = nullptr;
Range arguments;
// Ranges that the running kernel is known to be allowed, by a hash of their page.
std::array<Range, 256> allowed;

Module LoadModule(const void* kernel) {
  struct Search {
    Range kernel;
    Module found;
  } search{{kernel, 1}};
  const auto visit = [](dl_phdr_info* library, size_t /*size*/, void* data) {
    auto& [code, found] = *static_cast<Search*>(data);
    // The last segment is the writable one, and its part beyond the file starts as zeros.
    for (int i = 0; i < library->dlpi_phnum; ++i) {
      const auto& segment = library->dlpi_phdr[i];
      if (segment.p_type != PT_LOAD) continue;
      found.constants = {library->dlpi_addr, segment.p_vaddr + segment.p_filesz};
      found.shared = {found.constants.end, segment.p_memsz - segment.p_filesz};
    }
    return static_cast<int>(library->dlpi_addr != 0 && found.constants.Holds(code));
  };
  Require(dl_iterate_phdr(visit, &search) != 0, "a kernel is in a loaded library");
  search.found.histories.resize(search.found.shared.size());
  return search.found;
}

std::string Describe(int thread, Kind kind) {
  constexpr const char* kNames[] = {"a read", "a write", "an atomic operation"};
  return kNames[static_cast<int>(kind)] + (" by thread " + std::to_string(thread));
}

[[noreturn]] void ReportRace(Stamp earlier, Kind kind, const void* code) {
  KernelFault("a race in shared memory: no barrier separates " +
                  Describe(earlier.thread(), earlier.kind()) + " from " +
                  Describe(clock.thread, kind),
              code);
}

template <Kind Access>
void Record(History& history, const void* code) {
  const Stamp stamp(clock.now, clock.thread, Access);
  if (!clock.IsBefore(history.write)) ReportRace(history.write, Access, code);
  const bool first_is_before = clock.IsBefore(history.first);
  const bool second_is_before = clock.IsBefore(history.second);
  if (!first_is_before && history.first.kind() != Access) ReportRace(history.first, Access, code);
  if (!second_is_before && history.second.kind() != Access)
    ReportRace(history.second, Access, code);
  if (Access == Kind::kWrite) {
    history.write = stamp;
  } else if (history.write.time() < clock.block_start) {
    KernelFault("unwritten shared memory: " + Describe(clock.thread, Access) +
                    " finds bytes that the block has not written, or a barrier is missing",
                code);
  } else if (first_is_before) {
    history.first = stamp;
  } else if (second_is_before || history.second.warp() == history.first.warp()) {
    history.second = stamp;
  }
}

template <Kind Access>
[[gnu::noinline]] void CheckShared(Range range, const void* code) {
  History* const bytes = &module->histories[range.begin - module->shared.begin];
  const History before = bytes[0];
  Record<Access>(bytes[0], code);
  for (size_t i = 1; i < range.size(); ++i) {
    // The bytes of a word usually have one history.
    if (bytes[i] == before) {
      bytes[i] = bytes[0];
    } else {
      Record<Access>(bytes[i], code);
    }
  }
}

// Returns an allowed range that holds the access.
[[gnu::noinline]] Range FindAllowed(Range access, Kind kind, const void* code) {
  for (const Range range :
       {module->constants, arguments, Range(&coordinates, sizeof(coordinates))}) {
    if (range.Holds(access)) return range;
  }
  // Allocations start at the start of a page.
  const uintptr_t page = access.begin / kPage * kPage;
  const auto* const start =
      reinterpret_cast<const void*>(page);  // NOLINT(performance-no-int-to-ptr)
  for (const size_t size : {std::max(kPage, access.end - page), access.end - page}) {
    if (IsOnDevice(start, size) || IsPinned(start, size)) return {page, size};
  }
  KernelFault("an illegal address: " + Describe(clock.thread, kind) + " of " +
                  std::to_string(access.size()) +
                  " bytes is outside every device and pinned allocation",
              code);
}

// The host code of a .cu file is instrumented too, and runs on any thread, without the lock.
[[gnu::always_inline]] inline bool IsInKernel() {
  return Fiber::IsOnStack(__builtin_frame_address(0));
}

// Returns the instruction that called the hook into which this is inlined.
[[gnu::always_inline]] inline const void* Caller() {
  return static_cast<const char*>(__builtin_return_address(0)) - 1;
}

template <Kind Access>
[[gnu::always_inline]] inline void Check(const void* address, size_t size) {
  if (Fiber::IsOnStack(address) || !IsInKernel() || size == 0) return;
  const Range range(address, size);
  Range& known = allowed[range.begin / kPage % allowed.size()];
  if (known.Holds(range)) return;
  if (module->shared.Holds(range)) return CheckShared<Access>(range, Caller());
  known = FindAllowed(range, Access, Caller());
}

[[noreturn]] void ReportMisalignment(uintptr_t address, size_t alignment, const void* code) {
  KernelFault("a misaligned address: thread " + std::to_string(clock.thread) +
                  " uses one that is " + std::to_string(address % alignment) +
                  " past a multiple of " + std::to_string(alignment) + ", its type's alignment",
              code);
}

}  // namespace

void access_checks::StartKernel(const KernelCall& call) {
  if (!EMULATOR_CHECKS_ACCESSES) return;
  static auto& modules = *new std::map<uintptr_t, Module>();  // By the end of their constants.
  auto found = modules.upper_bound(reinterpret_cast<uintptr_t>(call.kernel));
  if (found == modules.end() || !found->second.constants.Holds({call.kernel, 1})) {
    Module loaded = LoadModule(call.kernel);
    found = modules.emplace(uintptr_t{loaded.constants.end}, std::move(loaded)).first;
  }
  module = &found->second;
  arguments = {call.arguments.data(), call.arguments.size()};
  allowed.fill({});
}

void access_checks::StartBlock() { clock.block_start = clock.barrier = ++clock.now; }

void access_checks::SwitchTo(int thread) { clock.thread = thread; }

void access_checks::OrderBlock() { clock.barrier = ++clock.now; }

void access_checks::OrderLanes(int warp, uint32_t lanes) {
  ++clock.now;
  if (lanes == ~0U) {
    clock.warps[warp] = clock.now;
    return;
  }
  auto* const times = &clock.lanes[warp * size_t{kWarpSize}];
  std::array<uint64_t, kWarpSize> merged{};
  ForEachLane(lanes, [&](int lane) {
    std::ranges::transform(merged, times[lane], merged.begin(), std::ranges::max);
    merged[lane] = clock.now;
  });
  ForEachLane(lanes, [&](int lane) { times[lane] = merged; });
}

void CheckAtomic(const void* address, size_t size) {
  const auto number = reinterpret_cast<uintptr_t>(address);
  if (number % size != 0) ReportMisalignment(number, size, Caller());
  if (EMULATOR_CHECKS_ACCESSES) Check<Kind::kAtomic>(address, size);
}

#if EMULATOR_CHECKS_ACCESSES
// NOLINTBEGIN(readability-identifier-naming): the compiler's and the linker's names.
extern "C" {

void __tsan_init() {}

// The guard of a static variable, in the host code that launches a kernel.
uint8_t __tsan_atomic8_load(const volatile uint8_t* address, int /*order*/) {
  return __atomic_load_n(address, __ATOMIC_ACQUIRE);
}

#define EMULATOR_HOOKS(size)                                                   \
  void __tsan_read##size(void* address) { Check<Kind::kRead>(address, size); } \
  void __tsan_write##size(void* address) { Check<Kind::kWrite>(address, size); }
EMULATOR_HOOKS(1)
EMULATOR_HOOKS(2)
EMULATOR_HOOKS(4)
EMULATOR_HOOKS(8)
EMULATOR_HOOKS(16)
#undef EMULATOR_HOOKS

void __tsan_read_range(void* address, size_t size) { Check<Kind::kRead>(address, size); }
void __tsan_write_range(void* address, size_t size) { Check<Kind::kWrite>(address, size); }

// The compiler leaves these three to the sanitizer's library, so the linker redirects them here.
void* __wrap_memmove(void* to, const void* from, size_t size) {
  Check<Kind::kRead>(from, size);
  Check<Kind::kWrite>(to, size);
  return std::memmove(to, from, size);
}
[[gnu::alias("__wrap_memmove")]] void* __wrap_memcpy(void* to, const void* from, size_t size);
void* __wrap_memset(void* to, int value, size_t size) {
  Check<Kind::kWrite>(to, size);
  return std::memset(to, value, size);
}

// The layout is that of UndefinedBehaviorSanitizer.
struct TypeMismatch {
  const char* file;
  uint32_t line;
  uint32_t column;
  const void* type;
  uint8_t log_alignment;
};

void __ubsan_handle_type_mismatch_v1(const TypeMismatch* mismatch, uintptr_t address) {
  Require(IsInKernel(), "host code aligns its pointers");
  ReportMisalignment(address, size_t{1} << mismatch->log_alignment, Caller());
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
#endif

}  // namespace emulator
