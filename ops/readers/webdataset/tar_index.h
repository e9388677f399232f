// A tar archive's members, grouped into samples as WebDataset does.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "ops/readers/files/file_listing.h"
#include "ops/readers/shards.h"

namespace feedline::engine {

struct TarIndex {
  struct Member {
    uint64_t offset;
    uint64_t size;
    uint32_t sample;
    uint32_t extension;
    // This is the hash of the name in the member's header block, which is compared on each read. It
    // is 0 if that name is not known.
    uint32_t name_hash;
  };

  // Walks the archive, or reads the index that DALI's wds2idx made and checks that it leaves
  // nothing out.
  static absl::StatusOr<TarIndex> Make(const Storage& files, const File& file,
                                       const ShardPaths& paths);

  static constexpr std::string_view kKind = "tar index";
  void Archive(auto& archive) { archive(keys, extensions, members, damage, warning); }

  std::span<const Member> MembersOf(uint32_t sample) const;
  // Fails unless the header before the member is the one that was indexed.
  absl::Status CheckHeader(const File& file, const Member& member) const;

  Names keys;  // Each sample has one key, in the order in which they first appear.
  Strings extensions;
  std::vector<Member> members;  // The members are sorted by sample.
  // This holds the samples that cannot be read, and why. Damage that belongs to no member is a
  // sample of its own, so that what it hides is not lost in silence.
  std::map<uint32_t, std::string> damage;
  std::string warning;  // This describes the first sign that members may have been lost.
};

}  // namespace feedline::engine
