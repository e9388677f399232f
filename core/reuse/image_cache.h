// The sample cache for a mixed decoder, for the images that it leaves to the host. The entries are
// the same as those of the CPU's decoders, so either fills the cache for the other.
#pragma once

#include <memory>
#include <string>

#include "core/cache/disk_cache.h"
#include "core/plan/plan.h"
#include "core/reuse/cache_policy.h"

namespace feedline::engine {

// Thread-safe.
class ImageCache {
 public:
  struct Request {
    std::span<const uint8_t> file;
    Shape whole;
    DType dtype;
    Window window;
    std::byte* out;  // The window's pixels go here, packed.
    int64_t epoch;
  };
  // Writes the whole image. Returns false if that fails or draws a warning.
  using DecodeWhole = absl::FunctionRef<bool(std::byte* out)>;

  // Returns null unless `op` is a mixed decoder of a source's files, and samples are kept.
  static std::unique_ptr<ImageCache> Create(DiskCache* disk, const Plan& plan, const PlannedOp& op,
                                            const std::string& user, MemoryBudget& budget);
  ImageCache(DiskCache& disk, const WholeImage& image, const std::string& user,
             MemoryBudget& budget);

  // Gives the request its pixels, and returns what `decode_window` would.
  absl::Status Serve(const Request& request, DecodeWhole decode_whole,
                     absl::FunctionRef<absl::Status()> decode_window);

 private:
  bool Read(const Request& request, const CacheKey& key);
  bool Fill(const Request& request, const CacheKey& key, size_t bytes, DecodeWhole decode_whole);

  DiskCache& disk_;
  MemoryBudget& budget_;
  const Digest recipe_;
  const std::string user_;
  PackStore::Lease lease_;
  CachePolicy policy_{{{.parent = -1, .is_last = true}}};
};

}  // namespace feedline::engine
