#include "core/storage/kept_file.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "core/storage/descriptor_shortage.h"

namespace feedline::engine {
namespace {

constexpr std::chrono::milliseconds kCheckInterval{1};
// Files are reopened this often, because a network file system asks its server for changes when a
// file is opened.
constexpr std::chrono::seconds kReopenInterval{5};

std::atomic<size_t> kept_files = 0;

bool TakeDescriptor() {
  static const size_t limit = std::min<size_t>(DescriptorLimit() / 8, 16384);
  if (++kept_files <= limit) return true;
  --kept_files;
  return false;
}

}  // namespace

KeptFile::~KeptFile() {
  if (file_) --kept_files;
}

bool KeptFile::is_kept() const {
  const MutexLock lock(mutex_);
  return file_.has_value();
}

absl::StatusOr<File> KeptFile::Get(Clock::time_point now) {
  std::optional<File> kept;
  {
    const MutexLock lock(mutex_);
    if (file_ && now < checked_at_ + kCheckInterval) return *file_;
    if (now < opened_at_ + kReopenInterval) kept = file_;
  }
  // Deleting a file, or renaming another over it, changes its version too.
  if (!kept || !kept->IsUnchanged()) return Reopen(now);
  const MutexLock lock(mutex_);
  checked_at_ = now;
  return *std::move(kept);
}

absl::StatusOr<File> KeptFile::Reopen(Clock::time_point now) {
  absl::StatusOr<File> opened = storage_.Open(path_);
  std::optional<File> replaced;  // The old file is closed after the lock is released.
  const MutexLock lock(mutex_);
  if (!opened.ok()) {
    replaced.swap(file_);
    if (replaced) --kept_files;
    return opened;
  }
  if (!file_ && !TakeDescriptor()) return opened;
  opened_at_ = checked_at_ = now;
  // The old handle stays if the file is the same, since it may have a mapping.
  if (file_ && file_->version() == opened->version()) return *file_;
  replaced = std::exchange(file_, *opened);
  return opened;
}

}  // namespace feedline::engine
