#include "ops/decoders/gpu/map_lookup.h"

#include <algorithm>

#include "core/cache/archive.h"
#include "core/cache/disk_cache.h"

namespace feedline::engine {
namespace {

using jpeg::SeekIndex;

constexpr std::string_view kMapKind = "JPEG map";
constexpr size_t kProbes = 16;
constexpr size_t kProbeBytes = 16;

// A few bytes from all over the file go into the key as well. They show a picture that was replaced
// without a trace in the file's times, as can happen through a mapping.
std::optional<SeekIndex::Key> VersionKey(const Sample& sample, std::span<const uint8_t> file,
                                         const SeekIndex& index) {
  const std::optional<ContentKey> version = sample.batch()->ContentKeyOf(0, sample.row());
  if (!version) return std::nullopt;
  struct {
    ContentKey version;
    uint64_t size;
    uint8_t probes[kProbes][kProbeBytes];
  } facts{*version, file.size()};
  const size_t step = (file.size() - kProbeBytes) / (kProbes - 1);
  for (size_t i = 0; i < kProbes; ++i) std::copy_n(&file[i * step], kProbeBytes, facts.probes[i]);
  return index.KeyOf({reinterpret_cast<const uint8_t*>(&facts), sizeof(facts)});
}

}  // namespace

MapLookup::MapLookup(const Sample& sample, const DecodeOptions& options, bool for_kernels)
    : file_(sample.input(0).Bytes()),
      index_(options.seek_index),
      saved_(options.saved_indexes),
      for_kernels_(for_kernels) {
  const bool may_be_jpeg = file_.size() > kProbeBytes && file_[0] == 0xFF && file_[1] == 0xD8;
  if (!may_be_jpeg) index_ = nullptr;
  if (index_ == nullptr) return;
  // The two kinds of map have keys of their own.
  const uint64_t kind = for_kernels ? 1 : 0;
  version_key_ = VersionKey(sample, file_, *index_);
  if (version_key_) {
    (*version_key_)[1] += kind;
    map_ = index_->FindMap(*version_key_);
    if (map_ != nullptr) return;
  }
  content_key_ = index_->KeyOf(file_);
  content_key_[1] += kind;
  map_ = index_->FindMap(content_key_);
  if (map_ != nullptr && version_key_) index_->AddAlias(*version_key_, *map_);
  if (map_ != nullptr || saved_ == nullptr) return;
  auto loaded = FromArchive<jpeg::FileMap>(saved_->Load(kMapKind, content_key_));
  if (!loaded) return;
  unindexed_ = std::make_unique<jpeg::FileMap>(*std::move(loaded));
  Adopt();
}

void MapLookup::Adopt() {
  if (unindexed_ != nullptr && index_ != nullptr) map_ = index_->AddMap(content_key_, unindexed_);
  if (map_ != nullptr && version_key_) index_->AddAlias(*version_key_, *map_);
  if (map_ == nullptr) map_ = unindexed_.get();
}

absl::Status MapLookup::Survey(ImageReader& reader, MemoryBudget& budget) {
  FEEDLINE_ASSIGN(unindexed_, jpeg::FileMap::Survey(reader, file_, for_kernels_, budget));
  const bool saves =
      unindexed_ != nullptr && index_ != nullptr && saved_ != nullptr && saved_->HasRoom();
  if (saves) saved_->Save(kMapKind, content_key_, ToArchive(*unindexed_));
  Adopt();
  use_ = saves || map_ != unindexed_.get() ? SeekIndex::kFirstSight : SeekIndex::kNoRoom;
  return absl::OkStatus();
}

void MapLookup::CountDecode() const {
  if (index_ != nullptr) index_->Count(use_);
}

}  // namespace feedline::engine
