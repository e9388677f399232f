// A COCO annotations file, parsed.
#pragma once

#include <array>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/storage/storage.h"

namespace feedline::engine {

struct CocoFile {
  // Ids may be integers or strings. 7, 7.0 and "7" are the same.
  struct Image {
    std::string id;
    std::string file_name;
    int64_t width = 0;
    int64_t height = 0;
  };
  struct Category {
    std::string id;
    std::string name;
  };
  struct Annotation {
    uint32_t image = 0;  // Both are places in their lists.
    uint32_t category = 0;
    std::array<float, 4> box{};  // x, y, width and height.
    bool is_crowd = false;
    // Only if segmentations were asked for: polygons as x and y in turn, or else run lengths.
    std::vector<std::vector<float>> polygons;
    std::vector<uint32_t> runs;
    std::array<int64_t, 2> runs_size{};  // Height and width.
  };

  // Errors give the path and the line.
  static absl::StatusOr<CocoFile> Read(const Storage& files, const std::string& path,
                                       bool with_segmentations);

  std::span<const Annotation> AnnotationsOf(uint32_t image) const;

  std::vector<Image> images;
  std::vector<Category> categories;
  std::vector<Annotation> annotations;  // By image, and otherwise in the file's order.
  int64_t orphans = 0;                  // Annotations of images that the file does not list.
  // If there are no annotations, a key that was likely meant to hold them.
  std::string misspelt_annotations;
};

// A key that sorts ids: numbers by value, and then strings.
std::pair<int64_t, std::string_view> CocoIdOrder(const std::string& id);

}  // namespace feedline::engine
