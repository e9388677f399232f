// The framing of a TFRecord file: each record is its length, a checksum of that, its data, and a
// checksum of that.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/tensor/buffer.h"
#include "ops/readers/shards.h"

namespace feedline::engine {

struct RecordIndex {
  // Walks the file, or reads the index that DALI's tfrecord2idx made and checks both its ends.
  static absl::StatusOr<RecordIndex> Make(const Storage& files, const File& file,
                                          const ShardPaths& paths);

  static constexpr std::string_view kKind = "record index";
  void Archive(auto& archive) { archive(starts, damage); }

  int64_t size() const { return std::ssize(starts) - 1; }
  // Reads the record into `buffer`, verifies both checksums, and returns its data.
  absl::StatusOr<std::string_view> Read(const File& file, int64_t record, Buffer& buffer,
                                        MemoryBudget& budget) const;

  std::vector<uint64_t> starts;  // This holds the start of each record, and then the file's end.
  // A stretch of the file that is not a record counts as a record that cannot be read, so that it
  // is not lost in silence.
  std::map<int64_t, std::string> damage;
};

}  // namespace feedline::engine
