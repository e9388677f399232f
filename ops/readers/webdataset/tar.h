// Walks the headers of a tar archive in the ustar, GNU or PAX format.
//
// A library such as libarchive would not do. A reader needs each member's offset for random access,
// checks single headers again when it reads a sample, and must say where an archive is damaged.
#pragma once

#include <absl/functional/function_ref.h>

#include <optional>
#include <string>
#include <string_view>

#include "core/storage/storage.h"

namespace feedline::engine {

inline constexpr size_t kTarBlock = 512;

// Holds what a member's own header block says. That block lies just before the member's data. A
// long name or a huge size is cut short in it, and given whole in an earlier block.
struct TarHeader {
  // Returns nothing if the block's checksum is wrong.
  static std::optional<TarHeader> Parse(std::string_view block);

  // Returns a hash of the name that is never 0.
  uint32_t NameHash() const;

  std::string name;
  std::string link;
  char type;
  uint64_t size;
};

struct TarEntry {
  enum Kind {
    kFile,
    kHardLink,  // The link leads to the earlier member that `detail` names.
    kSymbolicLink,
    kDamage,  // `detail` describes the damage. The entry has a name if the damage is in one member.
    kEnd,     // One archive ends here. If members may have been lost there, `detail` says why.
  };
  Kind kind;
  std::string name;
  uint64_t offset = 0;  // The member's data starts here.
  uint64_t size = 0;
  std::string detail;
  uint32_t header_hash = 0;  // For a file, this is its TarHeader::NameHash.
};

// Calls `visit` for the headers from `start` up to `stop`. After damage, it goes on at the next
// header that is sound. Folders and other special members are left out.
absl::Status WalkTar(const File& file, uint64_t start, uint64_t stop,
                     absl::FunctionRef<void(const TarEntry&)> visit);

}  // namespace feedline::engine
