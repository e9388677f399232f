#include "ops/decoders/jpeg/scan.h"

#include <algorithm>
#include <cstring>

#include "ops/decoders/jpeg/entry_lookup.h"
#include "ops/framework/cancellation.h"

namespace feedline::engine::jpeg {
namespace {

constexpr uint8_t kFirstRestart = 0xD0;

int DivideUp(int count, int size) { return (count + size - 1) / size; }

// Returns false if the entries cannot belong to this data.
bool ListRuns(const Frame& frame, std::span<const Entry> entries, Scan& scan) {
  scan.runs.reserve(scan.mcus.height * (scan.mcus.width / frame.SegmentMcus() + 2));
  int segment = 0;
  size_t interval = 0;
  uint64_t start = 0;
  return ForEachRun(frame, scan.mcus, [&](int needed, Run run) {
    if (needed >= std::ssize(entries)) return false;
    while (segment < needed) {
      start += entries[++segment].bits;
      if (entries[segment].bits != 0) continue;
      if (++interval == scan.data.starts.size()) return false;
      start = uint64_t{8} * scan.data.starts[interval];
    }
    if (start > uint64_t{8} * scan.data.starts.back()) return false;
    run.start = static_cast<uint32_t>(start);
    std::ranges::copy(entries[segment].dc, run.dc);
    scan.runs.push_back(run);
    return true;
  });
}

}  // namespace

bool HasUsableSize(const Geometry& geometry, std::span<const uint8_t> coded) {
  // A block takes two bits at least, so a header cannot ask for more work than its file is long.
  return coded.size() <= kLargestScan &&
         int64_t{geometry.Mcus()} * geometry.McuBlocks() <= 4 * std::ssize(coded);
}

size_t ScanBytes(const Geometry& geometry, std::span<const uint8_t> coded) {
  // A segment has an entry, a run and perhaps a restart marker. A growing list takes twice its
  // size.
  constexpr size_t kSegmentBytes = 2 * (sizeof(Entry) + sizeof(Run) + sizeof(uint32_t));
  // The decoder keeps two rows of MCUs, and a few rows of pixels.
  const size_t planes = size_t{3} * 64 * geometry.McusAcross() * geometry.McuBlocks();
  return coded.size() + geometry.Segments() * kSegmentBytes + planes;
}

std::optional<CodedData> Unstuff(const Geometry& geometry, std::span<const uint8_t> coded) {
  const size_t intervals =
      geometry.restart_interval == 0 ? 1 : DivideUp(geometry.Mcus(), geometry.restart_interval);
  CodedData data{std::make_unique_for_overwrite<uint8_t[]>(coded.size() + kMaxSegmentBytes), {0}};
  uint8_t* to = data.bytes.get();
  while (data.starts.size() <= intervals) {
    const auto* const escape =
        static_cast<const uint8_t*>(std::memchr(coded.data(), 0xFF, coded.size()));
    if (escape == nullptr || escape == &coded.back()) return std::nullopt;
    to = std::copy(coded.data(), escape + 1, to);
    coded = coded.subspan(escape + 2 - coded.data());
    if (escape[1] == 0) continue;
    const size_t number = data.starts.size();
    if (escape[1] != (number == intervals ? kEndOfImage : kFirstRestart + (number - 1) % 8))
      return std::nullopt;
    data.starts.push_back(--to - data.bytes.get());
  }
  std::fill_n(to, kMaxSegmentBytes, 0);
  return data;
}

int Geometry::SegmentOf(int mcu) const {
  const int period = Period();
  return mcu / period * DivideUp(period, SegmentMcus()) + mcu % period / SegmentMcus();
}

Window Geometry::McusFor(const Window& window) const {
  const auto along = [](int64_t start, int64_t size, int64_t whole, int64_t factor) {
    const int64_t first = std::max<int64_t>(start - (factor - 1), 0) / (8 * factor);
    const int64_t last = (std::min(start + size + factor - 1, whole) - 1) / (8 * factor);
    return std::pair(first, last - first + 1);
  };
  const auto [x, across] = along(window.x, window.width, width, luma_x);
  const auto [y, down] = along(window.y, window.height, height, luma_y);
  return {x, y, across, down};
}

std::optional<Scan> Scan::Open(const Frame& frame, std::span<const uint8_t> file,
                               std::span<const uint8_t> coded, const Window& window,
                               const Window& wanted, const DecodeOptions& options,
                               MemoryBudget& budget) {
  if (!HasUsableSize(frame, coded)) return std::nullopt;
  const EntryLookup lookup(options, file);
  const std::optional<std::span<const Entry>> known = lookup.entries();
  if (known && known->empty()) return std::nullopt;
  absl::StatusOr<MemoryBudget::Charge> charge = budget.Take(ScanBytes(frame, coded));
  if (!charge.ok()) return std::nullopt;
  std::optional<CodedData> data = Unstuff(frame, coded);
  if (!data) return std::nullopt;
  Scan scan{*std::move(charge), *std::move(data), frame.McusFor(wanted)};

  std::vector<Entry> found;
  SeekIndex::Use use = SeekIndex::kIndexed;
  if (!known) {
    const bool fits = lookup.HasRoomFor(frame.Segments());
    // libjpeg reads a little past the window, and to the end if anything follows the end marker.
    const bool ends_in_marker = file.back() == kEndOfImage && file[file.size() - 2] == 0xFF;
    const Window checked = frame.McusFor(window);
    const int64_t rows = fits || !ends_in_marker ? INT32_MAX : checked.y + checked.height + 4;
    const int mcus =
        static_cast<int>(std::min<int64_t>(rows, frame.McusDown())) * frame.McusAcross();
    found = FindEntries(frame, scan.data, mcus).entries;
    if (IsCancelled()) return std::nullopt;
    use = fits && lookup.Add(found) ? SeekIndex::kFirstSight : SeekIndex::kNoRoom;
  }
  if (!ListRuns(frame, known.value_or(found), scan)) return std::nullopt;
  options.seek_index->Count(use);
  return scan;
}

}  // namespace feedline::engine::jpeg
