#include "ops/decoders/gpu/indexed_decoder.h"

#include <algorithm>

#include "core/cuda/kernel.h"
#include "ops/decoders/jpeg/jobs.h"

namespace feedline::engine {
namespace {

using jpeg::PixelsJob;
using jpeg::RunsJob;

// The coded bytes that the runs can reach, from the start of a word on.
std::span<const uint8_t> NeededBytes(const jpeg::Scan& scan) {
  const auto [first, last] = std::ranges::minmax(scan.runs, {}, &jpeg::Run::start);
  return {&scan.data.bytes[first.start / 32 * 4],
          last.start / 8 - first.start / 32 * 4 + jpeg::kMostSegmentBytes};
}

int64_t PlaneBytes(const IndexedImage& image, int component) {
  return 64 * image.scan.mcus.width * image.scan.mcus.height * image.frame.BlocksAcross(component) *
         image.frame.BlocksDown(component);
}

// Where a batch's parts lie in its buffer.
struct Layout {
  struct Image {
    size_t runs;
    size_t coded;
    size_t planes;
  };

  explicit Layout(std::span<const IndexedImage* const> all) : images(all.size()) {
    const auto take = [&](size_t size) { return std::exchange(bytes, RoundUp(bytes + size, 16)); };
    take(all.size() * sizeof(RunsJob));
    pixels_jobs = take(all.size() * sizeof(PixelsJob));
    for (size_t i = 0; i < all.size(); ++i) {
      images[i].runs = take(all[i]->scan.runs.size() * sizeof(jpeg::Run));
      images[i].coded = take(NeededBytes(all[i]->scan).size());
    }
    uploaded = bytes;
    for (size_t i = 0; i < all.size(); ++i)
      images[i].planes = take(PlaneBytes(*all[i], 0) + 2 * PlaneBytes(*all[i], 1));
  }

  size_t bytes = 0;
  size_t uploaded = 0;
  size_t pixels_jobs = 0;
  std::vector<Image> images;
};

// Writes image `i`'s part of `pinned`, with the addresses that it will have in `device`.
void Pack(const IndexedImage& indexed, int i, const Layout& layout, std::byte* pinned,
          std::byte* device) {
  const auto& [frame, scan, image] = indexed;
  const Layout::Image& places = layout.images[i];
  const std::span<const uint8_t> coded = NeededBytes(scan);
  std::ranges::copy(scan.runs, reinterpret_cast<jpeg::Run*>(pinned + places.runs));
  std::ranges::copy(coded, reinterpret_cast<uint8_t*>(pinned + places.coded));

  RunsJob& runs = reinterpret_cast<RunsJob*>(pinned)[i];
  runs.frame = frame;
  runs.runs = reinterpret_cast<const jpeg::Run*>(device + places.runs);
  runs.run_count = std::ssize(scan.runs);
  runs.words = reinterpret_cast<const uint32_t*>(device + places.coded);
  runs.first_bit = 8 * static_cast<uint32_t>(coded.data() - scan.data.bytes.get());
  auto* plane = reinterpret_cast<uint8_t*>(device + places.planes);
  for (int c = 0; c < frame.components; plane += PlaneBytes(indexed, c++)) {
    runs.planes.data[c] = plane;
    runs.planes.pitch[c] = 8 * scan.mcus.width * frame.BlocksAcross(c);
  }
  reinterpret_cast<PixelsJob*>(pinned + layout.pixels_jobs)[i] = {
      .source = reinterpret_cast<const RunsJob*>(device) + i,
      .window = image->options.window,
      .left = static_cast<int>(scan.mcus.x) * 8 * frame.luma_x,
      .top = static_cast<int>(scan.mcus.y) * 8 * frame.luma_y,
      .is_bgr = image->options.color == ColorSpace::kBgr,
      .output = reinterpret_cast<uint8_t*>(image->destination)};
}

template <typename Job>
absl::Status Launch(const std::byte* pinned, const std::byte* device, int count,
                    cuda::Stream& stream) {
  int64_t most_items = 0;
  for (const Job& job : std::span(reinterpret_cast<const Job*>(pinned), count))
    most_items = std::max(most_items, job.Items());
  return cuda::CheckLaunch(
      cuda::LaunchJobs(reinterpret_cast<const Job*>(device), count, most_items, stream.handle()));
}

}  // namespace

absl::Status IndexedDecoder::Decode(std::span<const IndexedImage* const> images, GpuBatch& batch) {
  if (images.empty()) return absl::OkStatus();
  const Layout layout(images);
  FEEDLINE_ASSIGN(std::byte* const pinned, pinned_.Reserve(layout.uploaded));
  FEEDLINE_ASSIGN(std::byte* const device, device_.Reserve(layout.bytes));
  const auto count = static_cast<int>(images.size());
  batch.ParallelFor(
      count, [&](int i, int /*worker*/) { Pack(*images[i], i, layout, pinned, device); }, [] {});
  FEEDLINE_RETURN_IF_ERROR(batch.stream().Copy(device, pinned, layout.uploaded));
  FEEDLINE_RETURN_IF_ERROR(Launch<RunsJob>(pinned, device, count, batch.stream()));
  return Launch<PixelsJob>(pinned + layout.pixels_jobs, device + layout.pixels_jobs, count,
                           batch.stream());
}

}  // namespace feedline::engine
