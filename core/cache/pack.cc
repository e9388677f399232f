#include "core/cache/pack.h"

#include <fcntl.h>
#include <isa-l/crc64.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <xxhash.h>

#include <algorithm>

namespace feedline::engine {
namespace {

constexpr size_t kBlockBytes = 8192;

size_t BlocksOf(size_t bytes) { return (bytes + kBlockBytes - 1) / kBlockBytes; }
size_t ChecksumBytes(size_t data_bytes) { return (1 + BlocksOf(data_bytes)) * sizeof(uint64_t); }

uint64_t ChecksumSeed(const CacheKey& key, const KeyRecord& record) {
  const std::array<uint64_t, 4> facts = {key[0], key[1], record.label_bytes, record.data_bytes};
  return XXH3_64bits(facts.data(), sizeof(facts));
}

uint64_t Checksum(uint64_t earlier, std::span<const std::byte> bytes) {
  return crc64_ecma_refl(earlier, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
}

// Without O_NONBLOCK, a pipe that had taken the place of a file would hang the caller.
UniqueFd OpenIn(int folder, const std::string& name, std::string_view suffix, int flags) {
  const std::string file = name + std::string(suffix);
  return UniqueFd(openat(folder, file.c_str(), flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600));
}

iovec PieceOf(std::span<const std::byte> bytes) {
  return {const_cast<std::byte*>(bytes.data()), bytes.size()};
}

// A regular file takes fewer bytes than it is given only if it has no room for more.
absl::Status CheckWritten(ssize_t written, size_t wanted) {
  if (std::cmp_equal(written, wanted)) return absl::OkStatus();
  return SystemError(written < 0 ? errno : ENOSPC, "cannot write");
}

}  // namespace

absl::StatusOr<std::shared_ptr<Pack>> Pack::Create(int folder, const std::string& name) {
  UniqueFd data = OpenIn(folder, name, kDataSuffix, O_RDWR | O_CREAT | O_EXCL);
  if (!data) return SystemError(errno, "cannot create a file");
  // On a file system without locks, any pack may be evicted, which only costs time.
  flock(data.get(), LOCK_SH | LOCK_NB);
  UniqueFd keys = OpenIn(folder, name, kKeysSuffix, O_WRONLY | O_APPEND | O_CREAT | O_EXCL);
  if (keys) return std::shared_ptr<Pack>(new Pack(std::move(data), std::move(keys)));
  absl::Status failure = SystemError(errno, "cannot create a file");
  Delete(folder, name);
  return failure;
}

std::shared_ptr<Pack> Pack::Open(int folder, const std::string& name) {
  UniqueFd data = OpenIn(folder, name, kDataSuffix, O_RDONLY);
  if (!data || (flock(data.get(), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK)) return nullptr;
  futimens(data.get(), nullptr);
  return std::shared_ptr<Pack>(new Pack(std::move(data), UniqueFd()));
}

Pack::~Pack() { futimens(data_.get(), nullptr); }

std::vector<KeyRecord> Pack::ReadKeys(int folder, const std::string& name, size_t first) {
  std::vector<KeyRecord> records(4096);
  const UniqueFd keys = OpenIn(folder, name, kKeysSuffix, O_RDONLY);
  const ssize_t got = pread(keys.get(), records.data(), records.size() * sizeof(KeyRecord),
                            static_cast<off_t>(first * sizeof(KeyRecord)));
  records.resize(std::max<ssize_t>(got, 0) / sizeof(KeyRecord));
  return records;
}

// The data goes last, because packs are found by that file.
void Pack::Delete(int folder, const std::string& name) {
  for (const std::string_view suffix : {kKeysSuffix, kDataSuffix})
    unlinkat(folder, (name + std::string(suffix)).c_str(), 0);
}

bool Pack::DeleteIfUnused(int folder, const std::string& name) {
  // NFS grants an exclusive lock only on a file that is open for writing.
  const UniqueFd data = OpenIn(folder, name, kDataSuffix, O_RDWR);
  if (!data || (flock(data.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)) return false;
  Delete(folder, name);
  return true;
}

size_t Pack::EntryBytes(size_t label_bytes, size_t data_bytes) {
  return ChecksumBytes(data_bytes) + label_bytes + data_bytes;
}

absl::Status Pack::Write(const CacheKey& key, const KeyRecord& record,
                         std::span<const std::byte> label, std::span<const std::byte> data) const {
  const uint64_t seed = ChecksumSeed(key, record);
  std::vector<uint64_t> checksums = {Checksum(seed, label)};
  for (size_t at = 0; at < data.size(); at += kBlockBytes) {
    const size_t bytes = std::min(kBlockBytes, data.size() - at);
    checksums.push_back(Checksum(seed + checksums.size(), data.subspan(at, bytes)));
  }
  const std::array pieces = {PieceOf(std::as_bytes(std::span(checksums))), PieceOf(label),
                             PieceOf(data)};
  FEEDLINE_RETURN_IF_ERROR(
      CheckWritten(pwritev(data_.get(), pieces.data(), pieces.size(), record.offset),
                   EntryBytes(label.size(), data.size())));
  return CheckWritten(write(keys_.get(), &record, sizeof(record)), sizeof(record));
}

void PackEntry::Prefetch() const {
  const auto bytes = static_cast<off_t>(Pack::EntryBytes(record_.label_bytes, size()));
  posix_fadvise(pack_->data_.get(), record_.offset, bytes, POSIX_FADV_WILLNEED);
}

std::optional<std::span<const std::byte>> PackEntry::ReadLabel() {
  if (record_.label_bytes > Pack::kMaxLabelBytes || size() > Pack::kMaxDataBytes)
    return std::nullopt;
  const size_t bytes = ChecksumBytes(size()) + record_.label_bytes;
  head_.resize((bytes + sizeof(uint64_t) - 1) / sizeof(uint64_t));
  if (std::cmp_not_equal(pread(pack_->data_.get(), head_.data(), bytes, record_.offset), bytes))
    return std::nullopt;
  const std::span label =
      std::as_bytes(std::span(head_)).subspan(ChecksumBytes(size()), record_.label_bytes);
  if (Checksum(ChecksumSeed(key_, record_), label) != head_[0]) return std::nullopt;
  return label;
}

bool PackEntry::Read(size_t offset, std::span<std::byte> into) const {
  if (offset > size() || into.size() > size() - offset) return false;
  if (into.empty()) return true;
  // The rest of the first and the last block is read too, since the checksums cover it.
  const size_t end = offset + into.size();
  const size_t before = offset % kBlockBytes;
  const size_t after = std::min(BlocksOf(end) * kBlockBytes, size()) - end;
  std::byte edges[2 * kBlockBytes];
  const std::array<std::span<const std::byte>, 3> parts = {
      {{edges, before}, into, {edges + kBlockBytes, after}}};
  const std::array pieces = {PieceOf(parts[0]), PieceOf(parts[1]), PieceOf(parts[2])};
  size_t at = offset - before;
  const size_t data_start = record_.offset + ChecksumBytes(size()) + record_.label_bytes;
  const ssize_t got =
      preadv(pack_->data_.get(), pieces.data(), pieces.size(), static_cast<off_t>(data_start + at));
  if (std::cmp_not_equal(got, before + into.size() + after)) return false;

  const uint64_t seed = ChecksumSeed(key_, record_);
  uint64_t checksum = 0;
  for (std::span<const std::byte> part : parts) {
    while (!part.empty()) {
      const size_t number = 1 + at / kBlockBytes;
      const size_t bytes = std::min(part.size(), kBlockBytes - at % kBlockBytes);
      checksum = Checksum(at % kBlockBytes == 0 ? seed + number : checksum, part.first(bytes));
      part = part.subspan(bytes);
      at += bytes;
      if ((at % kBlockBytes == 0 || at == size()) && checksum != head_[number]) return false;
    }
  }
  return true;
}

}  // namespace feedline::engine
