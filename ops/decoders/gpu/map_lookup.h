// Finds the map of one sample's JPEG in the seek index, or makes it.
#pragma once

#include <memory>
#include <optional>

#include "core/schema/operator.h"
#include "ops/decoders/jpeg/file_map.h"

namespace feedline::engine {

// A file is looked for by its source's version if it has one, and otherwise by a hash of all its
// bytes. The map is the same whether or not the index had it, or has room for it.
class MapLookup {
 public:
  // Looks for input 0 of `sample`. It goes by the indexes that `options` has, if any. For
  // `for_kernels`, see FileMap::Survey.
  MapLookup(const Sample& sample, const DecodeOptions& options, bool for_kernels);

  // Makes the map of a file that was not found in the index. `reader` must have opened the file.
  absl::Status Survey(ImageReader& reader, MemoryBudget& budget);
  // Adds a decode that used the map to the index's statistics.
  void CountDecode() const;

  // Returns null if the file was not found, or after Survey if the file is not a baseline JPEG.
  const jpeg::FileMap* map() const { return map_; }

 private:
  // Makes `unindexed_` the file's map, and moves it into the seek index if there is room.
  void Adopt();

  std::span<const uint8_t> file_;
  jpeg::SeekIndex* index_;
  const SavedIndexes* saved_;
  bool for_kernels_;
  std::optional<jpeg::SeekIndex::Key> version_key_;
  jpeg::SeekIndex::Key content_key_;
  jpeg::SeekIndex::Use use_ = jpeg::SeekIndex::kIndexed;
  const jpeg::FileMap* map_ = nullptr;
  std::unique_ptr<jpeg::FileMap> unindexed_;  // This owns the map if the index has no room for it.
};

}  // namespace feedline::engine
