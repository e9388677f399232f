#include "core/memory/resident.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <set>

#include "common/mutex.h"

namespace feedline::engine {
namespace {

// On a page fault, the kernel also maps the cached pages around the one that was asked for.
constexpr size_t kFaultAround = 64 << 10;

struct AllMappings {
  Mutex mutex;
  std::set<MappedPages*> members ABSL_GUARDED_BY(mutex);
};
auto& all_mappings = *new AllMappings();  // This object is never destroyed.

}  // namespace

size_t ResidentBytes() {
  size_t mapped_pages = 0;
  size_t resident_pages = 0;
  std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages;
  return resident_pages * sysconf(_SC_PAGESIZE);
}

MappedPages::MappedPages(std::span<std::byte> mapping) : mapping_(mapping) {
  const MutexLock lock(all_mappings.mutex);
  all_mappings.members.insert(this);
}

MappedPages::~MappedPages() {
  const MutexLock lock(all_mappings.mutex);
  all_mappings.members.erase(this);
  all_bytes_ -= bytes_;
}

void MappedPages::NoteRead(size_t bytes) {
  const size_t added =
      std::min(bytes + kFaultAround, mapping_.size() - std::min<size_t>(bytes_, mapping_.size()));
  if (added == 0) return;
  all_bytes_ += added;
  bytes_ += added;
}

void MappedPages::DropAll() {
  const MutexLock lock(all_mappings.mutex);
  for (MappedPages* pages : all_mappings.members) {
    if (pages->bytes_ == 0) continue;
    all_bytes_ -= pages->bytes_.exchange(0);
    madvise(pages->mapping_.data(), pages->mapping_.size(), MADV_DONTNEED);
  }
}

}  // namespace feedline::engine
