#include "ops/audio/ogg_links.h"

#include <ogg/ogg.h>
#define OV_EXCLUDE_STATIC_CALLBACKS
#include <vorbis/vorbisfile.h>

#include <array>
#include <cstring>
#include <numeric>

#include "ops/framework/cancellation.h"

namespace feedline::engine {
namespace {

constexpr std::string_view kOggMagic = "OggS";
// The count of segments has this offset in a page. The segments' sizes follow it.
constexpr size_t kOggSegmentCount = 26;

struct OggPage {
  size_t size = 0;  // This is 0 if the file ends inside the page.
  bool is_first = false;
  bool is_last = false;
  bool is_intact = false;
  int stream = 0;
  int64_t number = 0;  // Each stream counts its own pages.
};

OggPage ReadOggPage(std::string_view bytes) {
  constexpr size_t kChecksum = 22;
  if (bytes.size() <= kOggSegmentCount) return {};
  const size_t header_size = kOggSegmentCount + 1 + static_cast<uint8_t>(bytes[kOggSegmentCount]);
  if (bytes.size() < header_size) return {};
  // The library can only write a checksum, so it gets a copy of the header.
  std::array<unsigned char, kOggSegmentCount + 256> header{};
  std::memcpy(header.data(), bytes.data(), header_size);
  const size_t body_size =
      std::accumulate(header.data() + kOggSegmentCount + 1, header.data() + header_size, size_t{0});
  if (bytes.size() < header_size + body_size) return {};
  ogg_page page{header.data(), static_cast<int64_t>(header_size),
                reinterpret_cast<unsigned char*>(const_cast<char*>(bytes.data() + header_size)),
                static_cast<int64_t>(body_size)};
  ogg_page_checksum_set(&page);
  return {header_size + body_size,  ogg_page_bos(&page) != 0,
          ogg_page_eos(&page) != 0, std::memcmp(&header[kChecksum], &bytes[kChecksum], 4) == 0,
          ogg_page_serialno(&page), ogg_page_pageno(&page)};
}

}  // namespace

absl::StatusOr<std::vector<std::string_view>> SplitOggLinks(std::string_view file,
                                                            LengthFrom length_from) {
  std::vector<std::string_view> links;
  OggPage previous;
  const auto check_end = [&] {
    if (links.empty() || previous.is_last || length_from != LengthFrom::kBoth)
      return absl::OkStatus();
    return SoundIsCut("an Ogg stream has no page that marks its end");
  };
  for (size_t at = 0; at < file.size();) {
    if (IsCancelled()) return absl::CancelledError();
    const std::string_view rest = file.substr(at);
    if (!kOggMagic.starts_with(rest.substr(0, kOggMagic.size()))) {
      // A tag may follow the end of a link, but nothing may lie between its pages.
      const size_t next = file.find(kOggMagic, at);
      if (next == std::string_view::npos) break;
      if (!previous.is_last) return BadData("the sound is damaged: no Ogg page is at byte ", at);
      at = next;
      continue;
    }
    const OggPage page = ReadOggPage(rest);
    if (page.size == 0) {
      if (length_from == LengthFrom::kData) break;
      return SoundIsCut("the file ends inside an Ogg page");
    }
    if (!page.is_intact)
      return BadData("the sound is damaged: the Ogg page at byte ", at, " fails its checksum");
    if (length_from == LengthFrom::kBoth && !page.is_first && page.stream == previous.stream &&
        page.number > previous.number + 1) {
      return SoundIsCut("Ogg pages are missing before byte ", at);
    }
    // Streams that are interleaved have all their first pages together.
    if (links.empty() || (page.is_first && !previous.is_first)) {
      FEEDLINE_RETURN_IF_ERROR(check_end());
      links.push_back(rest);
    }
    at += page.size;
    links.back() = {links.back().begin(), file.begin() + at};
    previous = page;
  }
  FEEDLINE_RETURN_IF_ERROR(check_end());
  if (links.empty()) return BadData("the file is cut short inside its header");
  return links;
}

absl::Status CheckVorbisHeaders(std::string_view link) {
  // By the format, the first page holds the first header and nothing else.
  constexpr size_t kFirstHeader = 28;
  const auto bad = [] { return BadData("the Vorbis headers are cut short or damaged"); };
  const size_t found = link.starts_with(kOggMagic) ? link.find("\1vorbis") : std::string_view::npos;
  if (found == std::string_view::npos) return absl::OkStatus();
  if (found != kFirstHeader || link[kOggSegmentCount] != 1) return bad();
  const auto read = [](void* to, size_t size, size_t count, void* cursor) -> size_t {
    return static_cast<ByteCursor*>(cursor)->Read(to, size * count) / size;
  };
  ByteCursor cursor(link);
  OggVorbis_File file;
  if (ov_test_callbacks(&cursor, &file, nullptr, 0, {.read_func = read}) != 0) return bad();
  ov_clear(&file);
  return absl::OkStatus();
}

}  // namespace feedline::engine
