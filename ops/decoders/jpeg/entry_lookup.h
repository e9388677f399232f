// Finds one JPEG's entries in the seek index, or else among the indexes on disk.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ops/decoders/image_header.h"
#include "ops/decoders/jpeg/seek_index.h"

namespace feedline::engine::jpeg {

class EntryLookup {
 public:
  // `options` must have a seek index.
  EntryLookup(const DecodeOptions& options, std::span<const uint8_t> file);

  // Returns nothing for a new file, and an empty list for one that was found to be damaged.
  std::optional<std::span<const Entry>> entries() const { return entries_; }
  bool HasRoomFor(size_t entries) const;
  // Keeps a new file's entries in memory and on disk. Returns false if neither has room.
  bool Add(std::span<const Entry> entries) const;

 private:
  void Save(std::span<const Entry> entries) const;

  SeekIndex& index_;
  const SavedIndexes* const saved_;
  const SeekIndex::Key key_;
  std::optional<std::vector<Entry>> loaded_;
  std::optional<std::span<const Entry>> entries_;
};

}  // namespace feedline::engine::jpeg
