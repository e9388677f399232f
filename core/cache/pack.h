// A pack is a pair of files to which one daemon appends entries, and from which any daemon reads.
//
// NAME.pack holds the entries, one after another. Each is a table of checksums, a short label, and
// the data. The first checksum is the label's, and each further one covers a block of the data, so
// that a part of an entry can be read and checked alone.
//
// NAME.keys has a KeyRecord for each entry, which is appended once the entry is written. All
// checksums start from the entry's key and sizes. So neither file has to be synced: whatever a
// kill, a power cut or a full disk has left in them either is the entry that was asked for, or
// fails its check.
#pragma once

#include <absl/container/inlined_vector.h>

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/unique_fd.h"
#include "core/base/status.h"

namespace feedline::engine {

using CacheKey = std::array<uint64_t, 2>;

struct KeyRecord {
  uint64_t key;  // This is the first half of the key. The checksums cover the other.
  uint32_t offset;
  uint32_t label_bytes;
  uint64_t data_bytes;
};

// Thread-safe. While a Pack lives it holds a shared lock on its file, which tells every daemon that
// the pack is in use. The file's time of modification says when it was last in use.
class Pack {
 public:
  static constexpr std::string_view kDataSuffix = ".pack";
  static constexpr std::string_view kKeysSuffix = ".keys";
  static constexpr size_t kMaxLabelBytes = 256;
  static constexpr size_t kMaxDataBytes = size_t{1} << 30;

  // In all of these, `folder` is a descriptor of the folder that holds the pack.
  static absl::StatusOr<std::shared_ptr<Pack>> Create(int folder, const std::string& name);
  // Returns null if the pack is gone, or is being deleted.
  static std::shared_ptr<Pack> Open(int folder, const std::string& name);
  // Returns a limited number of the pack's records, from number `first` on.
  static std::vector<KeyRecord> ReadKeys(int folder, const std::string& name, size_t first);
  static void Delete(int folder, const std::string& name);
  static bool DeleteIfUnused(int folder, const std::string& name);

  // Returns the room that an entry takes in NAME.pack.
  static size_t EntryBytes(size_t label_bytes, size_t data_bytes);

  Pack(const Pack&) = delete;
  ~Pack();

  // Only a pack from Create can be written. The caller chooses the entry's place.
  absl::Status Write(const CacheKey& key, const KeyRecord& record, std::span<const std::byte> label,
                     std::span<const std::byte> data) const;

 private:
  friend class PackEntry;

  Pack(UniqueFd data, UniqueFd keys) : data_(std::move(data)), keys_(std::move(keys)) {}

  const UniqueFd data_;
  const UniqueFd keys_;
};

// One entry, which has not been checked yet.
class PackEntry {
 public:
  PackEntry(std::shared_ptr<const Pack> pack, const CacheKey& key, const KeyRecord& record)
      : pack_(std::move(pack)), key_(key), record_(record) {}

  const CacheKey& key() const { return key_; }
  // This can be trusted once ReadLabel has succeeded.
  size_t size() const { return record_.data_bytes; }

  // Asks the kernel to fetch the entry from the disk, without waiting for it.
  void Prefetch() const;
  // Returns nothing if the entry is damaged. The result is valid for as long as this object.
  std::optional<std::span<const std::byte>> ReadLabel();
  // Reads a part of the data, after ReadLabel. Returns false if that part is damaged.
  bool Read(size_t offset, std::span<std::byte> into) const;

 private:
  std::shared_ptr<const Pack> pack_;
  CacheKey key_;
  KeyRecord record_;
  absl::InlinedVector<uint64_t, 8> head_;  // This holds the checksums, and then the label.
};

}  // namespace feedline::engine
