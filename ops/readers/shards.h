// What the readers of containers share: a list of shards, each with an index of its samples.
#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/blocking_loop.h"
#include "core/schema/schema.h"
#include "ops/readers/paths.h"
#include "ops/readers/shared_index.h"

namespace feedline::engine {

// Reads a file through a small buffer, for walking from header to header.
class FileWindow {
 public:
  explicit FileWindow(const InputFile& file) : file_(file) {}

  // Fewer than `bytes` at the file's end. Valid until the next call.
  absl::StatusOr<std::string_view> At(size_t offset, size_t bytes);

 private:
  const InputFile& file_;
  size_t offset_ = 0;
  std::string buffer_;
};

// Why a file that starts so is no `kind`, and what to do about it.
absl::Status NotA(const char* kind, const std::string& path, std::string_view start);

struct ShardPaths {
  std::string path;
  std::string index_path;  // Empty if none was given.
};

// From a reader's two arguments, whose brace patterns it expands.
absl::StatusOr<std::vector<ShardPaths>> ListShards(const OpContext& context, const char* paths,
                                                   const char* index_paths);

template <typename Index>
struct Shard {
  std::string path;
  std::string real_path;
  uint64_t stamp = 0;  // When it was indexed.
  std::shared_ptr<const Index> index;
};

// Calls `make(file, paths)` for those shards that no other pipeline has indexed, many at once.
template <typename Index, typename Make>
absl::StatusOr<std::vector<Shard<Index>>> IndexShards(const FileAccess& files,
                                                      const std::vector<ShardPaths>& all,
                                                      Make make) {
  std::vector<Shard<Index>> shards(all.size());
  std::vector<absl::Status> statuses(all.size());
  std::atomic<bool> failed = false;
  const auto index = [&](int64_t i) -> absl::Status {
    shards[i] = {all[i].path, RealPath(all[i].path)};
    FEEDLINE_ASSIGN(const InputFile file, files.Open(shards[i].real_path));
    shards[i].stamp = file.stamp();
    std::string key = absl::StrCat(file.stamp());
    if (!all[i].index_path.empty()) {
      const absl::StatusOr<InputFile> given = files.Open(all[i].index_path);
      if (!given.ok()) return WithContext(given.status(), "its index " + Quote(all[i].index_path));
      absl::StrAppend(&key, " ", given->stamp());
    }

    FEEDLINE_ASSIGN(shards[i].index, SharedIndex<Index>(key, [&] { return make(file, all[i]); }));
    return absl::OkStatus();
  };
  BlockingLoop().Run(std::ssize(all), 32, [&](int64_t i) {
    if (!failed) statuses[i] = WithContext(Guarded([&] { return index(i); }), Quote(all[i].path));
    if (!statuses[i].ok()) failed = true;
  });
  for (const absl::Status& status : statuses) FEEDLINE_RETURN_IF_ERROR(status);
  return shards;
}

}  // namespace feedline::engine
