#include "ops/decoders/jpeg/entry_lookup.h"

#include "core/cache/archive.h"
#include "core/cache/disk_cache.h"

namespace feedline::engine::jpeg {
namespace {

constexpr std::string_view kEntriesKind = "JPEG entries";

}  // namespace

EntryLookup::EntryLookup(const DecodeOptions& options, std::span<const uint8_t> file)
    : index_(*options.seek_index),
      saved_(options.saved_indexes),
      key_(options.file_hash ? *options.file_hash : index_.KeyOf(file)),
      entries_(index_.Find(key_)) {
  if (saved_ == nullptr) return;
  if (entries_) {
    // This keeps the copy on disk in use, and restores it if the cache has been cleared.
    if (saved_->Lacks(kEntriesKind, key_)) Save(*entries_);
    return;
  }
  loaded_ = FromArchive<std::vector<Entry>>(saved_->Load(kEntriesKind, key_));
  if (!loaded_) return;
  entries_ = *loaded_;
  if (index_.HasRoomFor(loaded_->size())) index_.Add(key_, *loaded_);
}

bool EntryLookup::HasRoomFor(size_t entries) const {
  return index_.HasRoomFor(entries) || (saved_ != nullptr && saved_->HasRoom());
}

bool EntryLookup::Add(std::span<const Entry> entries) const {
  if (saved_ != nullptr) Save(entries);
  return index_.Add(key_, entries) || (saved_ != nullptr && saved_->HasRoom());
}

void EntryLookup::Save(std::span<const Entry> entries) const {
  std::vector<Entry> copy(entries.begin(), entries.end());
  saved_->Save(kEntriesKind, key_, ToArchive(copy));
}

}  // namespace feedline::engine::jpeg
