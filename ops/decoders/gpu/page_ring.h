// The buffers through which one worker sends images to the GPU.
//
// Beside a busy trainer, the daemon's work may stay queued for a time slice of milliseconds. A
// worker that waited for each image before it reused a buffer would pay that for each image. So it
// takes another page instead, and waits only when all are in use, for the one that it sent first.
#pragma once

#include <absl/functional/function_ref.h>

#include <algorithm>
#include <vector>

#include "core/cuda/event.h"

namespace feedline::engine {

// Not thread-safe. The stream's device must be current, and the stream must outlive the ring.
template <typename Page>
class PageRing {
 public:
  PageRing(cuda::Device& device, cuda::Stream& stream) : device_(device), stream_(stream) {}
  ~PageRing() { stream_.Finish().IgnoreError(); }

  // Calls `send` with a page that no queued work uses. `send` may queue such work on the stream.
  // `pixels` is the size of the image, and `create` makes a page if one is needed.
  absl::Status Use(int64_t pixels, const MemoryBudget& host_budget,
                   absl::FunctionRef<absl::StatusOr<Page>()> create,
                   absl::FunctionRef<absl::Status(Page&)> send) {
    const bool is_small = pixels <= kSmallPixels;
    std::vector<Entry>& entries = is_small ? small_ : large_;
    bool needs_page = entries.empty();
    if (!needs_page && entries.size() < (is_small ? kMaxSmallPages : kMaxLargePages) &&
        IsHalfFree(host_budget) && IsHalfFree(device_.budget())) {
      FEEDLINE_ASSIGN(const bool is_oldest_free, entries.front().sent.IsReached());
      needs_page = !is_oldest_free;
    }
    if (needs_page) {
      FEEDLINE_ASSIGN(Page page, create());
      FEEDLINE_ASSIGN(cuda::Event sent, cuda::Event::Create());
      entries.push_back({std::move(page), std::move(sent)});
    } else {
      FEEDLINE_RETURN_IF_ERROR(entries.front().sent.Wait());
      std::ranges::rotate(entries, entries.begin() + 1);
    }
    absl::Status status = send(entries.back().page);
    // Even after a failure, some of the image's work may be queued.
    FEEDLINE_RETURN_IF_ERROR(entries.back().sent.Record(stream_));
    return status;
  }

 private:
  // A page keeps the size of the largest image that it has held, so large images have a few pages
  // of their own. Those take the host longer than a time slice to decode.
  static constexpr int64_t kSmallPixels = 1 << 19;
  static constexpr size_t kMaxSmallPages = 8;
  static constexpr size_t kMaxLargePages = 2;

  struct Entry {
    Page page;
    cuda::Event sent;
  };

  // More pages only add speed, so they do not compete with batches for scarce memory.
  static bool IsHalfFree(const MemoryBudget& budget) { return budget.used() < budget.limit() / 2; }

  cuda::Device& device_;
  cuda::Stream& stream_;
  // Both lists are in the order in which their pages were last sent.
  std::vector<Entry> small_;
  std::vector<Entry> large_;
};

}  // namespace feedline::engine
