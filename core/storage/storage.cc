#include "core/storage/storage.h"

namespace feedline::engine {

std::vector<uint64_t> Storage::Sizes(std::span<const std::string> paths) const {
  std::vector<uint64_t> sizes;
  sizes.reserve(paths.size());
  for (const std::string& path : paths) sizes.push_back(Stat(path).value_or(FileInfo()).size);
  return sizes;
}

}  // namespace feedline::engine
