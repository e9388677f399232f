#include "ops/decoders/jpeg/seek_index.h"

#include <xxhash.h>

#include <algorithm>
#include <mutex>

#include "common/random_id.h"

namespace feedline::engine::jpeg {
namespace {

SeekIndex* shared = nullptr;

}  // namespace

SeekIndex::SeekIndex(size_t limit) : limit_(limit), seed_(RandomId()) {}

SeekIndex* SeekIndex::Shared() { return shared; }

void SeekIndex::Share(size_t limit) { shared = new SeekIndex(limit); }

SeekIndex::Key SeekIndex::KeyOf(std::span<const uint8_t> file) const {
  const XXH128_hash_t hash = XXH3_128bits_withSeed(file.data(), file.size(), seed_);
  return {hash.low64, hash.high64};
}

std::optional<std::span<const Entry>> SeekIndex::Find(const Key& key) const {
  const std::shared_lock lock(mutex_);
  const auto found = files_.find(key);
  if (found == files_.end()) return std::nullopt;
  return found->second;
}

bool SeekIndex::Add(const Key& key, std::span<const Entry> entries) {
  const std::lock_guard lock(mutex_);
  if (!HasRoomFor(entries.size())) return false;
  if (files_.try_emplace(key, entries.begin(), entries.end()).second)
    bytes_ += Cost(entries.size());
  return true;
}

SeekIndex::Usage SeekIndex::usage() const {
  const std::shared_lock lock(mutex_);
  Usage usage{files_.size(), bytes_, limit_};
  std::ranges::copy(decodes_, usage.decodes.begin());
  return usage;
}

}  // namespace feedline::engine::jpeg
