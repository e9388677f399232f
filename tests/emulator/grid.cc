#include "tests/emulator/grid.h"

#include <cxxabi.h>
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <vector>

#include "tests/emulator/access_checks.h"
#include "tests/emulator/fiber.h"

namespace emulator {

Coordinates coordinates;

namespace {

// What a shuffle reads from a lane that takes no part in it.
constexpr auto kUndefinedValue = static_cast<int64_t>(0xCDCDCDCDCDCDCDCD);

uint3 Unflatten(uint64_t index, dim3 size) {
  return {static_cast<unsigned>(index % size.x), static_cast<unsigned>(index / size.x % size.y),
          static_cast<unsigned>(index / size.x / size.y)};
}

std::string ToString(SourceLine site) { return site.file + (":" + std::to_string(site.line)); }

// One lane's part in a warp operation.
struct Request {
  WarpOperation operation;
  uint32_t mask;
  int64_t value;
  int source;
};

struct Warp {
  // Returns what the operation among `lanes` gives to one of them.
  int64_t ResultFor(int lane, uint32_t lanes) const;

  uint32_t live = 0;  // The lanes that exist and have not exited.
  uint32_t waiting = 0;
  std::array<Request, kWarpSize> requests;
  std::array<int64_t, kWarpSize> results;
};

int64_t Warp::ResultFor(int lane, uint32_t lanes) const {
  const Request& own = requests[lane];
  const auto fold = [&](auto combine) {
    int64_t result = own.value;
    ForEachLane(lanes & ~(1U << lane), [&](int i) { result = combine(result, requests[i].value); });
    return result;
  };
  const auto select = [&](auto holds) {
    uint32_t chosen = 0;
    ForEachLane(lanes, [&](int i) { chosen |= uint32_t{holds(requests[i].value)} << i; });
    return chosen;
  };
  switch (own.operation) {
    case WarpOperation::kSync:
      return 0;
    case WarpOperation::kBallot:
      return select([](int64_t value) { return value != 0; });
    case WarpOperation::kMatch:
      return select([&](int64_t value) { return value == own.value; });
    case WarpOperation::kAdd:
      return fold(std::plus());
    case WarpOperation::kMin:
      return fold(std::ranges::min);
    case WarpOperation::kMax:
      return fold(std::ranges::max);
    case WarpOperation::kAnd:
      return fold(std::bit_and());
    case WarpOperation::kOr:
      return fold(std::bit_or());
    case WarpOperation::kXor:
      return fold(std::bit_xor());
    default:
      return (lanes >> own.source & 1) != 0 ? requests[own.source].value : kUndefinedValue;
  }
}

// The block that is running. Threads are numbered as CUDA packs them into warps.
class Block {
 public:
  void Configure(const KernelCall& call, dim3 size);
  void Run(bool reverse);
  int Sync(bool vote, SourceLine site);
  int64_t Sync(const Request& request);

  const KernelCall& call() const { return *call_; }

 private:
  // The body of every fiber. It starts one thread after another, and is idle when none is left.
  static void RunThreads(Fiber& self);
  void SwitchTo(int thread);
  void Exit();
  // Pauses the running thread until it has been put in `ready_`.
  void Wait();
  // Completes the operation that `lane` waits in, if all of its lanes have arrived.
  void TryToComplete(int warp_index, int lane);
  [[noreturn]] void ReportDeadlock() const;

  const KernelCall* call_ = nullptr;
  int size_ = 0;
  bool reverse_ = false;
  int started_ = 0;
  int exited_ = 0;
  int thread_ = 0;
  Fiber* fiber_ = nullptr;
  std::array<uint3, kMaxThreads> indices_;
  std::array<Fiber*, kMaxThreads> fibers_;  // Of the threads that wait.
  std::array<Warp, kMaxThreads / kWarpSize> warps_;
  std::vector<Fiber*> idle_;
  // The last one runs first, so that a warp gets as far ahead of the others as the kernel allows.
  std::vector<int> ready_;

  int at_barrier_ = 0;
  int votes_ = 0;
  int last_votes_ = 0;
  SourceLine barrier_site_;
};

Block& block = *new Block();

void Block::Configure(const KernelCall& call, dim3 size) {
  call_ = &call;
  size_ = static_cast<int>(size.x * size.y * size.z);
  for (int thread = 0; thread < size_; ++thread) indices_[thread] = Unflatten(thread, size);
}

void Block::Run(bool reverse) {
  reverse_ = reverse;
  started_ = exited_ = 0;
  for (int first = 0; first < size_; first += kWarpSize) {
    warps_[first / kWarpSize].live = ~0U >> std::max(0, first + kWarpSize - size_);
  }
  access_checks::StartBlock();
  while (exited_ < size_) {
    if (!ready_.empty()) {
      SwitchTo(ready_.back());
      ready_.pop_back();
      fiber_ = fibers_[thread_];
    } else if (started_ < size_) {
      if (idle_.empty()) idle_.push_back(new Fiber(RunThreads));
      fiber_ = idle_.back();
      idle_.pop_back();
    } else {
      ReportDeadlock();
    }
    fiber_->Resume();
  }
}

void Block::RunThreads(Fiber& self) {
  while (true) {
    while (block.started_ < block.size_ && block.ready_.empty()) {
      const int step = block.started_++;
      block.SwitchTo(block.reverse_ ? block.size_ - 1 - step : step);
      block.call_->invoke(block.call_->arguments.data());
      block.Exit();
    }
    block.idle_.push_back(&self);
    self.Pause();
  }
}

void Block::SwitchTo(int thread) {
  thread_ = thread;
  coordinates.thread = indices_[thread];
  coordinates.lane = thread % kWarpSize;
  access_checks::SwitchTo(thread);
}

void Block::Exit() {
  ++exited_;
  Warp& warp = warps_[thread_ / kWarpSize];
  warp.live &= ~(1U << coordinates.lane);
  ForEachLane(warp.waiting, [&](int lane) { TryToComplete(thread_ / kWarpSize, lane); });
}

void Block::Wait() {
  fibers_[thread_] = fiber_;
  fiber_->Pause();
}

int Block::Sync(bool vote, SourceLine site) {
  if (at_barrier_ == 0) barrier_site_ = site;
  if (site.line != barrier_site_.line ||
      (site.file != barrier_site_.file && std::strcmp(site.file, barrier_site_.file) != 0)) {
    KernelFault("a barrier in divergent code: thread " + std::to_string(thread_) + " waits at " +
                ToString(site) + ", and others at " + ToString(barrier_site_));
  }
  votes_ += static_cast<int>(vote);
  if (++at_barrier_ == size_) {
    last_votes_ = votes_;
    at_barrier_ = votes_ = 0;
    access_checks::OrderBlock();
    for (int i = 0; i < size_; ++i) ready_.push_back(reverse_ ? i : size_ - 1 - i);
  }
  Wait();
  return last_votes_;
}

int64_t Block::Sync(const Request& request) {
  const int lane = coordinates.lane;
  if ((request.mask >> lane & 1) == 0) {
    KernelFault("thread " + std::to_string(thread_) +
                " calls a warp intrinsic with a mask that leaves out its own lane");
  }
  Warp& warp = warps_[thread_ / kWarpSize];
  warp.requests[lane] = request;
  warp.waiting |= 1U << lane;
  TryToComplete(thread_ / kWarpSize, lane);
  Wait();
  return warp.results[lane];
}

void Block::TryToComplete(int warp_index, int lane) {
  Warp& warp = warps_[warp_index];
  const Request& request = warp.requests[lane];
  const uint32_t lanes = request.mask & warp.live;
  if ((lanes & ~warp.waiting) != 0) return;
  bool agree = true;
  ForEachLane(lanes, [&](int i) {
    agree &=
        warp.requests[i].mask == request.mask && warp.requests[i].operation == request.operation;
  });
  if (!agree) return;
  // Shuffles and votes do not order accesses to memory.
  if (request.operation == WarpOperation::kSync) access_checks::OrderLanes(warp_index, lanes);
  warp.waiting &= ~lanes;
  ForEachLane(lanes, [&](int i) {
    warp.results[i] = warp.ResultFor(i, lanes);
    ready_.push_back(warp_index * kWarpSize + i);
  });
  if (!reverse_) std::reverse(ready_.end() - std::popcount(lanes), ready_.end());
}

void Block::ReportDeadlock() const {
  for (int index = 0; index * kWarpSize < size_; ++index) {
    if (warps_[index].waiting == 0) continue;
    const int thread = index * kWarpSize + std::countr_zero(warps_[index].waiting);
    KernelFault("a warp intrinsic in divergent code: thread " + std::to_string(thread) +
                " waits for lanes that do not call the same intrinsic with the same mask");
  }
  KernelFault("a barrier in divergent code: " + std::to_string(at_barrier_) + " threads wait at " +
              ToString(barrier_site_) + ", and " + std::to_string(exited_) + " have exited");
}

// Returns the arguments with which addr2line finds the source of an instruction.
std::string Locate(const void* code) {
  Dl_info info{};
  if (dladdr(code, &info) == 0) return "an unknown address";
  char offset[32];
  std::snprintf(offset, sizeof(offset), " %#tx",
                static_cast<const char*>(code) - static_cast<const char*>(info.dli_fbase));
  return std::string("addr2line -Cfie ") + info.dli_fname + offset;
}

std::string NameOf(const void* function) {
  Dl_info info{};
  if (dladdr(function, &info) == 0 || info.dli_sname == nullptr) return Locate(function);
  const char* name = abi::__cxa_demangle(info.dli_sname, nullptr, nullptr, nullptr);
  return name != nullptr ? name : info.dli_sname;
}

}  // namespace

int SyncBlock(bool vote, SourceLine site) { return block.Sync(vote, site); }

int64_t SyncWarp(WarpOperation operation, uint32_t mask, int64_t value, int source) {
  return block.Sync({operation, mask, value, source});
}

void RunGrid(const KernelCall& call, dim3 grid_size, dim3 block_size) {
  static auto& launches = *new std::map<const void*, uint64_t>();
  const bool reverse = launches[call.kernel]++ % 2 != 0;
  coordinates.grid_size = grid_size;
  coordinates.block_size = block_size;
  block.Configure(call, block_size);
  access_checks::StartKernel(call);
  const uint64_t count = uint64_t{grid_size.x} * grid_size.y * grid_size.z;
  for (uint64_t step = 0; step < count; ++step) {
    const uint64_t index = reverse ? count - 1 - step : step;
    coordinates.block = Unflatten(index, grid_size);
    block.Run(reverse != (index % 2 != 0));
  }
}

void KernelFault(const std::string& what, const void* code) {
  std::fprintf(stderr, "CUDA emulator: broken rule: %s\n  in block (%u, %u, %u) of %s\n",
               what.c_str(), coordinates.block.x, coordinates.block.y, coordinates.block.z,
               NameOf(block.call().kernel).c_str());
  if (code != nullptr) std::fprintf(stderr, "  for the line, run: %s\n", Locate(code).c_str());
  std::abort();
}

}  // namespace emulator
