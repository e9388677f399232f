#include "ops/readers/shard_mapping.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csetjmp>
#include <csignal>

namespace feedline::engine {
namespace {

constexpr size_t kSmallCopy = 8 << 10;
// Page tables take a 512th of what is mapped. Counting a shard as 4 MiB at least keeps the number
// of mappings far below the kernel's limit.
constexpr size_t kMostMappedBytes = size_t{16} << 30;
size_t Cost(size_t bytes) { return std::max(bytes, size_t{4} << 20); }
std::atomic<size_t> mapped_bytes = 0;

// Set while this thread copies from a mapping.
thread_local std::atomic<sigjmp_buf*> escape = nullptr;
struct sigaction earlier_action {};

void OnBusError(int signal, siginfo_t* info, void* /*context*/) {
  if (escape != nullptr && info->si_code > 0) siglongjmp(*escape, 1);
  sigaction(signal, &earlier_action, nullptr);
  raise(signal);
}

bool CatchBusErrors() {
  struct sigaction action {};
  action.sa_sigaction = OnBusError;
  action.sa_flags = SA_SIGINFO | SA_NODEFER;  // So that escaping need not restore the mask.
  return sigaction(SIGBUS, &action, &earlier_action) == 0;
}

}  // namespace

ShardMapping::~ShardMapping() {
  if (mapped_.empty()) return;
  munmap(mapped_.data(), mapped_.size());
  mapped_bytes -= Cost(mapped_.size());
}

void ShardMapping::Map(const InputFile& file) {
  void* const address = (mapped_bytes += Cost(file.size())) > kMostMappedBytes
                            ? MAP_FAILED
                            : mmap(nullptr, file.size(), PROT_READ, MAP_SHARED, file.fd(), 0);
  if (address == MAP_FAILED) {
    mapped_bytes -= Cost(file.size());
    return;
  }
  mapped_ = {static_cast<std::byte*>(address), file.size()};
  stamp_ = file.stamp();
}

void ShardMapping::Refresh(const InputFile& file) {
  static const bool is_guarded = CatchBusErrors();
  if (is_guarded) std::call_once(once_, [&] { Map(file); });
  const bool is_same = !mapped_.empty() && file.stamp() == stamp_;
  fresh_until_ = is_same ? Clock::now() + std::chrono::milliseconds(1) : Clock::time_point();
}

// The rest of the page in which a cut file ends reads as zeros, without a signal. So Read touches a
// later page afterwards, and there must be one.
bool ShardMapping::IsFreshUpTo(size_t end) const {
  static const size_t page = getpagesize();
  return Clock::now() < fresh_until_.load() && end + page < mapped_.size();
}

absl::Status ShardMapping::Read(size_t offset, std::span<std::byte> into) const {
  sigjmp_buf here;
  if (sigsetjmp(here, 0) != 0) {
    escape = nullptr;
    return Transient(BadData("the file shrank or failed while it was being read"));
  }
  escape.store(&here, std::memory_order_relaxed);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  const std::span<const std::byte> from = mapped_.subspan(offset, into.size());
  if (from.size() > kSmallCopy) {
    CopyPastCache(from, into.data());
  } else {
    std::copy_n(from.data(), from.size(), into.data());
  }
  std::atomic_signal_fence(std::memory_order_seq_cst);
  [[maybe_unused]] const std::byte last = *static_cast<volatile std::byte*>(&mapped_.back());
  std::atomic_signal_fence(std::memory_order_seq_cst);
  escape.store(nullptr, std::memory_order_relaxed);
  return absl::OkStatus();
}

}  // namespace feedline::engine
