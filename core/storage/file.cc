#include "core/storage/file.h"

#include <absl/container/inlined_vector.h>

#include <algorithm>

namespace feedline::engine {
namespace {

class MemoryFile final : public FileBackend {
 public:
  explicit MemoryFile(std::span<const std::byte> bytes) : bytes_(bytes) {}

  absl::Status Read(std::span<const ReadRange> ranges) const override {
    for (const auto& [offset, into] : ranges)
      std::ranges::copy(bytes_.subspan(offset, into.size()), into.begin());
    return absl::OkStatus();
  }
  absl::StatusOr<FileInfo> Stat() const override { return FileInfo{bytes_.size()}; }

 private:
  const std::span<const std::byte> bytes_;
};

}  // namespace

absl::Status FileShrankError() {
  return Transient(BadData("the file shrank while it was being read"));
}

File File::InMemory(std::span<const std::byte> bytes) {
  return {std::make_shared<MemoryFile>(bytes), {bytes.size()}};
}

absl::Status File::Read(size_t offset, std::span<std::byte> into) const {
  const ReadRange range{offset, into};
  return ReadRanges({&range, 1});
}

absl::Status File::ReadRanges(std::span<const ReadRange> ranges) const {
  absl::InlinedVector<ReadRange, 4> in_backend;
  for (const auto& [offset, into] : ranges) {
    if (!Contains(offset, into.size())) return FileShrankError();
    in_backend.push_back({start_ + offset, into});
  }
  return backend_->Read(in_backend);
}

absl::StatusOr<File> File::Slice(size_t offset, size_t size) const {
  if (!Contains(offset, size)) return FileShrankError();
  File slice = *this;
  slice.start_ += offset;
  slice.info_.size = size;
  return slice;
}

bool File::IsUnchanged() const {
  const absl::StatusOr<FileInfo> now = Stat();
  return now.ok() && now->version == version();
}

std::optional<File> File::Mapped() const {
  const FileBackend* const mapping = backend_->Mapping();
  if (mapping == nullptr) return std::nullopt;
  File mapped({backend_, mapping}, info_);
  mapped.start_ = start_;
  return mapped;
}

absl::Status File::CheckStillHas(size_t bytes) const {
  FEEDLINE_ASSIGN(const FileInfo now, Stat());
  return now.size < start_ + bytes ? FileShrankError() : absl::OkStatus();
}

}  // namespace feedline::engine
