#include "ops/readers/shard_mapping.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <csetjmp>
#include <csignal>

namespace feedline::engine {
namespace {

constexpr size_t kSmallCopy = 8 << 10;
// Page tables take a 512th of what is mapped. Each mapping also keeps a descriptor, so a shard
// counts as 64 MiB at least.
constexpr size_t kMostMappedBytes = size_t{16} << 30;
size_t Cost(size_t bytes) { return std::max(bytes, size_t{64} << 20); }
std::atomic<size_t> mapped_bytes = 0;

// Set while this thread copies from a mapping.
thread_local std::atomic<sigjmp_buf*> escape = nullptr;
struct sigaction earlier_action {};

void OnBusError(int signal, siginfo_t* info, void* context) {
  if (escape != nullptr && info->si_code > 0) {
    // Saving the mask in sigsetjmp would cost every read a system call.
    pthread_sigmask(SIG_SETMASK, &static_cast<ucontext_t*>(context)->uc_sigmask, nullptr);
    siglongjmp(*escape, 1);
  }
  sigaction(signal, &earlier_action, nullptr);
  raise(signal);
}

bool CatchBusErrors() {
  struct sigaction action {};
  action.sa_sigaction = OnBusError;
  action.sa_flags = SA_SIGINFO;
  return sigaction(SIGBUS, &action, &earlier_action) == 0;
}

}  // namespace

ShardMapping::~ShardMapping() {
  if (mapped_.empty()) return;
  munmap(mapped_.data(), mapped_.size());
  mapped_bytes -= Cost(mapped_.size());
}

void ShardMapping::Map(const InputFile& file) {
  UniqueFd fd(fcntl(file.fd(), F_DUPFD_CLOEXEC, 0));
  if (!fd) return;
  void* const address = (mapped_bytes += Cost(file.size())) > kMostMappedBytes
                            ? MAP_FAILED
                            : mmap(nullptr, file.size(), PROT_READ, MAP_SHARED, file.fd(), 0);
  if (address == MAP_FAILED) {
    mapped_bytes -= Cost(file.size());
    return;
  }
  mapped_ = {static_cast<std::byte*>(address), file.size()};
  stamp_ = file.stamp();
  fd_ = std::move(fd);
}

void ShardMapping::Refresh(const InputFile& file) {
  static const bool is_guarded = CatchBusErrors();
  if (is_guarded) std::call_once(once_, [&] { Map(file); });
  const bool is_same = !mapped_.empty() && file.stamp() == stamp_;
  fresh_until_ = is_same ? Clock::now() + std::chrono::milliseconds(1) : Clock::time_point();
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

  escape.store(nullptr, std::memory_order_relaxed);
  return absl::OkStatus();
}

}  // namespace feedline::engine
