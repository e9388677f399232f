#include "core/storage/mapping.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <csetjmp>
#include <csignal>

#include "core/base/task.h"
#include "core/memory/budget.h"
#include "core/memory/resident.h"

namespace feedline::engine {
namespace {

constexpr size_t kSmallCopy = 8 << 10;
// Page tables take a 512th of what is mapped. A file counts as 64 MiB at least, which also limits
// the number of mappings.
constexpr size_t kMaxMappedBytes = size_t{16} << 30;
size_t Cost(size_t bytes) { return std::max(bytes, size_t{64} << 20); }
std::atomic<size_t> mapped_bytes = 0;

// This is set while the thread copies from a mapping.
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

class MappedFile final : public FileBackend {
 public:
  MappedFile(const FileBackend& file, std::span<std::byte> mapped)
      : file_(file), mapped_(mapped), pages_(std::make_unique<MappedPages>(mapped)) {}
  MappedFile(const MappedFile&) = delete;
  ~MappedFile() override {
    pages_.reset();
    munmap(mapped_.data(), mapped_.size());
    mapped_bytes -= Cost(mapped_.size());
  }

  absl::Status Read(std::span<const ReadRange> ranges) const override {
    // A large range is copied in pieces, so that its pages can be dropped in between.
    constexpr size_t kPiece = size_t{8} << 20;
    MemoryBudget* const budget = Task::Current().budget;
    for (const auto& [offset, into] : ranges) {
      for (size_t at = 0; at < into.size(); at += kPiece) {
        const size_t bytes = std::min(kPiece, into.size() - at);
        if (at > 0 && IsTaskCancelled()) return absl::CancelledError();
        if (!Copy(mapped_.subspan(offset + at, bytes), into.data() + at))
          return Transient(BadData("the file shrank or failed while it was being read"));
        pages_->NoteRead(bytes);
        if (budget != nullptr) budget->ShedSpareMemory();
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<FileInfo> Stat() const override { return file_.Stat(); }

 private:
  // Returns false after a bus error.
  [[gnu::noinline]] static bool Copy(std::span<const std::byte> from, std::byte* to) {
    sigjmp_buf here;
    if (sigsetjmp(here, 0) != 0) {
      escape = nullptr;
      return false;
    }
    escape.store(&here, std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (from.size() > kSmallCopy) {
      CopyPastCache(from, to);
    } else {
      std::copy_n(from.data(), from.size(), to);
    }
    std::atomic_signal_fence(std::memory_order_seq_cst);
    escape.store(nullptr, std::memory_order_relaxed);
    return true;
  }

  const FileBackend& file_;
  const std::span<std::byte> mapped_;
  std::unique_ptr<MappedPages> pages_;
};

}  // namespace

std::unique_ptr<FileBackend> MapFile(const FileBackend& file, int fd, size_t size) {
  static const bool is_guarded = CatchBusErrors();
  void* const address = (mapped_bytes += Cost(size)) > kMaxMappedBytes || !is_guarded
                            ? MAP_FAILED
                            : mmap(nullptr, size, PROT_READ, MAP_SHARED, fd, 0);
  if (address == MAP_FAILED) {
    mapped_bytes -= Cost(size);
    return nullptr;
  }
  return std::make_unique<MappedFile>(file, std::span(static_cast<std::byte*>(address), size));
}

}  // namespace feedline::engine
