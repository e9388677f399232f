#include "core/storage/local_file.h"

#include <xxhash.h>

#include <algorithm>
#include <array>
#include <mutex>

#include "core/base/task.h"
#include "core/storage/mapping.h"

namespace feedline::engine {
namespace {

class LocalFile final : public FileBackend {
 public:
  LocalFile(UniqueFd fd, size_t size) : fd_(std::move(fd)), size_(size) {}

  absl::Status Read(std::span<const ReadRange> ranges) const override {
    // A large range is read in pieces, so that a slow read shows progress and can be cancelled.
    constexpr size_t kPiece = size_t{4} << 20;
    size_t end = 0;
    for (auto [offset, into] : ranges) {
      while (!into.empty()) {
        if (IsTaskCancelled()) return absl::CancelledError();
        const ssize_t got = pread(fd_.get(), into.data(), std::min(into.size(), kPiece),
                                  static_cast<off_t>(offset));
        if (got < 0 && errno == EINTR) continue;
        if (got < 0) return SystemError(errno, "cannot read");
        if (got == 0) return FileShrankError();
        into = into.subspan(got);
        offset += got;
      }
      end = std::max(end, offset);
    }
    // A read that races with a truncation can find zeros in the file's new last page.
    FEEDLINE_ASSIGN(const FileInfo now, Stat());
    return now.size < end ? FileShrankError() : absl::OkStatus();
  }

  absl::StatusOr<FileInfo> Stat() const override {
    struct stat info {};
    if (fstat(fd_.get(), &info) != 0) return SystemError(errno, "cannot read");
    return InfoFromStat(info);
  }

  const FileBackend* Mapping() const override {
    std::call_once(is_mapped_, [&] { mapping_ = MapFile(*this, fd_.get(), size_); });
    return mapping_.get();
  }

 private:
  const UniqueFd fd_;
  const size_t size_;
  mutable std::once_flag is_mapped_;
  mutable std::unique_ptr<FileBackend> mapping_;
};

}  // namespace

FileInfo InfoFromStat(const struct stat& info) {
  const std::array<int64_t, 7> facts = {static_cast<int64_t>(info.st_dev),
                                        static_cast<int64_t>(info.st_ino),
                                        info.st_size,
                                        info.st_mtim.tv_sec,
                                        info.st_mtim.tv_nsec,
                                        info.st_ctim.tv_sec,
                                        info.st_ctim.tv_nsec};
  // A file may be dated further ahead or back than the clock's type can hold.
  const int64_t last_second =
      std::clamp<int64_t>(std::max(info.st_ctim.tv_sec, info.st_mtim.tv_sec), 0, int64_t{1} << 33);
  return {static_cast<size_t>(info.st_size), XXH3_64bits(facts.data(), sizeof(facts)),
          std::chrono::system_clock::from_time_t(last_second)};
}

absl::StatusOr<File> FileFromDescriptor(UniqueFd fd) {
  struct stat info {};
  if (fstat(fd.get(), &info) != 0) return SystemError(errno, "cannot open");
  if (!S_ISREG(info.st_mode)) return Invalid("not a regular file");
  return File(std::make_shared<LocalFile>(std::move(fd), info.st_size), InfoFromStat(info));
}

}  // namespace feedline::engine
