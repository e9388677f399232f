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
    uint32_t image = 0;  // `image` and `category` are indices into their lists.
    uint32_t category = 0;
    std::array<float, 4> box{};  // The order is x, y, width, height.
    bool is_crowd = false;
    // These are read only if segmentations were asked for. A segmentation is either polygons, with
    // x and y in turn, or run lengths.
    std::vector<std::vector<float>> polygons;
    std::vector<uint32_t> runs;
    std::array<int64_t, 2> runs_size{};  // This is the height and width of the mask.
  };

  // Errors give the path and the line.
  static absl::StatusOr<CocoFile> Read(const Storage& files, const std::string& path,
                                       bool with_segmentations);

  std::span<const Annotation> AnnotationsOf(uint32_t image) const;

  std::vector<Image> images;
  std::vector<Category> categories;
  // The annotations are sorted by image, and otherwise keep the file's order.
  std::vector<Annotation> annotations;
  int64_t orphans = 0;  // This counts the annotations of images that the file does not list.
  // If there are no annotations, this is a key that was likely meant to hold them.
  std::string misspelt_annotations;
};

// Returns a key that sorts ids: numbers come first, by value, and then strings.
std::pair<int64_t, std::string_view> CocoIdOrder(const std::string& id);

}  // namespace feedline::engine
