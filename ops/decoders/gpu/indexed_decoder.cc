#include "ops/decoders/gpu/indexed_decoder.h"

#include <algorithm>

#include "ops/flow/strided_job.h"

namespace feedline::engine {
namespace {

using jpeg::PixelsJob;
using jpeg::RunsJob;

// These two leave out the addresses in the batch's buffers.
RunsJob DescribeRuns(const IndexedImage& image) {
  const jpeg::Geometry& geometry = image.map->geometry;
  return {.run_count = static_cast<uint32_t>(image.excerpt.runs().size()),
          .mcus_across = static_cast<uint32_t>(image.excerpt.mcus().width),
          .components = geometry.components,
          .mcu_blocks = geometry.McuBlocks(),
          .segment_blocks = geometry.SegmentMcus() * geometry.McuBlocks(),
          .table_layout = image.map->table_layout};
}

PixelsJob DescribePixels(const IndexedImage& image) {
  const jpeg::Geometry& geometry = image.map->geometry;
  const Window& window = image.window;
  const Window& mcus = image.excerpt.mcus();
  const auto across = static_cast<uint32_t>((window.x % 8 + window.width + 7) / 8);
  const auto last_chroma = [](int64_t samples, int64_t first_mcu, int64_t mcu_count) {
    return static_cast<int>(std::min(samples - 8 * first_mcu, 8 * mcu_count) - 1);
  };
  return {.output = reinterpret_cast<uint8_t*>(image.destination),
          .groups_across_reciprocal = (uint64_t{1} << PixelsJob::kReciprocalShift) / across + 1,
          .groups = static_cast<uint32_t>(across * window.height),
          .groups_across = across,
          .mcus_across = static_cast<uint32_t>(mcus.width),
          .left = static_cast<int>(window.x - mcus.x * 8 * geometry.luma_x),
          .top = static_cast<int>(window.y - mcus.y * 8 * geometry.luma_y),
          .width = static_cast<int>(window.width),
          .last_chroma_x = last_chroma(geometry.ChromaWidth(), mcus.x, mcus.width),
          .last_chroma_y = last_chroma(geometry.ChromaHeight(), mcus.y, mcus.height),
          .luma_x = geometry.luma_x,
          .luma_y = geometry.luma_y,
          .is_grey = geometry.components == 1,
          .is_bgr = image.is_bgr};
}

// Copies the window's pixels from `stored`, where they are packed, to the image's destination.
StridedJob DescribeTurn(const IndexedImage& image, const uint8_t* stored) {
  const Window& window = image.window;
  const bool flips_x = FlipsX(image.orientation);
  const bool flips_y = FlipsY(image.orientation);
  StridedJob job;
  job.input = stored;
  job.output = image.destination;
  job.element_bytes = 3;
  job.first = (flips_y ? window.height - 1 : 0) * window.width + (flips_x ? window.width - 1 : 0);
  std::array axes = {std::pair(window.height, flips_y ? -window.width : window.width),
                     std::pair(window.width, int64_t{flips_x ? -1 : 1})};
  if (SwapsAxes(image.orientation)) std::swap(axes[0], axes[1]);
  for (const auto& [extent, stride] : axes) job.AddAxis(extent, stride);
  return job;
}

template <typename Job>
void AddJob(GpuQueue& queue, int step, const Job& job) {
  const Kernel kernel{Kernel::Launch<Job>, sizeof(Job), Kernel::kIsCooperative<Job>};
  if constexpr (Kernel::kIsCooperative<Job>) {
    queue.Add(step, kernel, &job, job.Tiles());
  } else {
    queue.Add(step, kernel, &job, job.Items());
  }
}

// Says where one image's parts lie. The first three are in the upload, and the blocks are in
// scratch memory.
struct ImagePlaces {
  size_t runs;
  size_t tables;
  size_t coded;
  size_t blocks;
};

}  // namespace

absl::Status IndexedDecoder::Decode(std::span<const IndexedImage* const> images, ForEach for_each,
                                    cuda::Stream& stream) {
  if (images.empty()) return absl::OkStatus();
  size_t upload_bytes = 0;
  size_t block_bytes = 0;
  const auto take = [&](size_t bytes) {
    return std::exchange(upload_bytes, RoundUp(upload_bytes + bytes, 16));
  };
  std::vector<ImagePlaces> places;
  places.reserve(images.size());
  for (const IndexedImage* image : images) {
    const jpeg::Excerpt& excerpt = image->excerpt;
    places.push_back({take(excerpt.runs().size_bytes()), take(image->map->tables.size()),
                      take(excerpt.bytes()), block_bytes});
    block_bytes += excerpt.mcus().width * excerpt.mcus().height * image->map->geometry.McuBlocks() *
                   jpeg::kBlockBytes;
  }
  queue_.StartBatch();
  const GpuQueue::Staged upload = queue_.Stage(upload_bytes + RunsJob::kMaxBytesRead);
  auto* const blocks = reinterpret_cast<uint8_t*>(queue_.Scratch(block_bytes));
  FEEDLINE_RETURN_IF_ERROR(queue_.status());

  const auto* const on_device = reinterpret_cast<const uint8_t*>(upload.device);
  for (size_t i = 0; i < images.size(); ++i) {
    RunsJob runs = DescribeRuns(*images[i]);
    PixelsJob pixels = DescribePixels(*images[i]);
    runs.runs = reinterpret_cast<const jpeg::Run*>(on_device + places[i].runs);
    runs.tables = on_device + places[i].tables;
    runs.coded = on_device + places[i].coded;
    pixels.blocks = runs.blocks = blocks + places[i].blocks;
    if (const IndexedImage& image = *images[i]; image.orientation != 1) {
      pixels.output =
          reinterpret_cast<uint8_t*>(queue_.Scratch(image.window.height * image.window.width * 3));
      FEEDLINE_RETURN_IF_ERROR(queue_.status());
      AddJob(queue_, /*step=*/2, DescribeTurn(image, pixels.output));
    }
    AddJob(queue_, /*step=*/0, runs);
    AddJob(queue_, /*step=*/1, pixels);
  }
  auto* const pinned = reinterpret_cast<uint8_t*>(upload.host);
  for_each(static_cast<int>(images.size()), [&](int i) {
    const IndexedImage& image = *images[i];
    std::ranges::copy(image.excerpt.runs(), reinterpret_cast<jpeg::Run*>(pinned + places[i].runs));
    std::ranges::copy(image.map->tables, pinned + places[i].tables);
    image.excerpt.Gather(image.file, pinned + places[i].coded);
  });
  return queue_.Launch(stream);
}

}  // namespace feedline::engine
