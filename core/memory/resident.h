// The process's memory as the kernel counts it.
#pragma once

#include <atomic>
#include <cstddef>
#include <span>

namespace feedline::engine {

// Returns the resident set size, or 0 if the system does not tell.
size_t ResidentBytes();

// Keeps count of the pages that reads have brought into one mapping of a file. They are only the
// page cache, but the kernel counts them as resident until they are dropped. Thread-safe.
class MappedPages {
 public:
  // The mapping must outlive this object.
  explicit MappedPages(std::span<std::byte> mapping);
  MappedPages(const MappedPages&) = delete;
  ~MappedPages();

  void NoteRead(size_t bytes);

  // These two cover all mappings. A page that was dropped comes back when it is read again.
  static size_t AllBytes() { return all_bytes_; }
  static void DropAll();

 private:
  static inline std::atomic<size_t> all_bytes_ = 0;

  const std::span<std::byte> mapping_;
  std::atomic<size_t> bytes_ = 0;
};

}  // namespace feedline::engine
