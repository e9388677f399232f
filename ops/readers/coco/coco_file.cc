#include "ops/readers/coco/coco_file.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <simdjson.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/memory/heap_account.h"
#include "core/storage/text_file.h"
#include "ops/readers/coco/coco_masks.h"

namespace feedline::engine {
namespace {

namespace json = simdjson::ondemand;

// The parser throws this, as simdjson throws its own errors. Both are caught in this file.
struct ParseError {
  std::string text;
};

double NumberIn(json::value value) {
  double number = 0;
  if (value.type() != json::json_type::string) return value.get_double();
  const std::string_view text = value.get_string();
  if (!absl::SimpleAtod({text.data(), text.size()}, &number) || !std::isfinite(number))
    throw ParseError{"expected a number, got " + Quote(text)};
  return number;
}

float FloatIn(json::value value) {
  return static_cast<float>(std::clamp(NumberIn(value), -1e30, 1e30));
}

int64_t SizeIn(json::value value) {
  const double number = NumberIn(value);
  if (number < 0 || number > UINT32_MAX)
    throw ParseError{absl::StrCat("expected a size, got ", number)};
  return std::llround(number);
}

std::string IdIn(json::value value) {
  if (value.type() == json::json_type::string)
    return std::string(std::string_view(value.get_string()));
  std::string_view token = value.raw_json_token();
  token = token.substr(0, token.find_first_of(" \t\r\n"));
  if (value.type() != json::json_type::number)
    throw ParseError{"expected an integer or a string, got " + Quote(token)};
  return std::string(token.ends_with(".0") ? token.substr(0, token.size() - 2) : token);
}

// LVIS names an image only by its address, which ends as its path does: "val2017/1.jpg".
std::string_view FolderAndNameIn(std::string_view url) {
  url = url.substr(0, url.find('?'));
  const std::string_view folders = url.substr(0, url.rfind('/'));
  return url.substr(folders.rfind('/') + 1);
}

bool IsLikeAnnotations(std::string_view key) {
  constexpr std::array kSlips = {"annotations", "annotation", "anotations", "anns", "annos"};
  return std::ranges::count(kSlips, absl::AsciiStrToLower({key.data(), key.size()})) > 0;
}

class Parser {
 public:
  Parser(json::document& document, bool with_segmentations)
      : document_(document), with_segmentations_(with_segmentations) {}

  // The lists may come in any order, so ids are matched once all are read.
  CocoFile Run() {
    std::string misspelt;
    for (json::field field : document_.get_object()) {
      const std::string_view key = field.unescaped_key();
      void (Parser::*read)(json::object) = key == "images"        ? &Parser::ReadImage
                                           : key == "categories"  ? &Parser::ReadCategory
                                           : key == "annotations" ? &Parser::ReadAnnotation
                                                                  : nullptr;
      if (read == nullptr && IsLikeAnnotations(key)) misspelt = key;
      if (read == nullptr || field.value().is_null()) continue;
      list_ = key;
      item_ = 0;
      for (json::value item : field.value().get_array()) {
        field_ = {};
        place_ = item.raw_json_token().data();
        (this->*read)(item.get_object());
        ++item_;
      }
      list_ = {};
    }
    place_ = nullptr;
    if (file_.images.empty()) throw ParseError{"it lists no \"images\""};
    if (file_.annotations.empty()) file_.misspelt_annotations = misspelt;
    Link();
    return std::move(file_);
  }

  // Returns where the current item starts in the text, or null if there is none.
  const char* place() const { return place_; }
  std::string Where() const {
    return list_.empty() ? ""
                         : absl::StrCat(std::string(list_), "[", item_, "]",
                                        field_.empty() ? "" : " " + Quote(field_), ": ");
  }

 private:
  struct Reference {
    std::string image;
    std::string category;
    const char* place;
  };

  // Calls `read(key, value)` for each field that is not null, and requires those in `needed`.
  template <typename Read>
  void ForEachField(json::object object, std::initializer_list<std::string_view> needed,
                    Read read) {
    unsigned seen = 0;
    for (json::field field : object) {
      field_ = field.unescaped_key();
      if (field.value().is_null()) continue;
      read(field_, field.value());
      seen |= 1U << (std::ranges::find(needed, field_) - needed.begin());
    }
    field_ = {};
    for (const std::string_view key : needed) {
      if ((seen & 1) == 0) throw ParseError{"it has no " + Quote(key)};
      seen >>= 1;
    }
  }

  void ReadImage(json::object object) {
    CocoFile::Image& image = file_.images.emplace_back();
    std::string_view url;
    ForEachField(object, {"id"}, [&](std::string_view key, json::value value) {
      if (key == "id") image.id = IdIn(value);
      if (key == "file_name") image.file_name = std::string_view(value.get_string());
      if (key == "coco_url" && value.type() == json::json_type::string) url = value.get_string();
      if (key == "width") image.width = SizeIn(value);
      if (key == "height") image.height = SizeIn(value);
    });
    if (image.file_name.empty()) image.file_name = FolderAndNameIn(url);
    if (image.file_name.empty()) throw ParseError{"it has no \"file_name\", and no \"coco_url\""};
    if (!images_.emplace(image.id, file_.images.size() - 1).second)
      throw ParseError{"another image has the id " + Quote(image.id)};
  }

  void ReadCategory(json::object object) {
    CocoFile::Category& category = file_.categories.emplace_back();
    ForEachField(object, {"id"}, [&](std::string_view key, json::value value) {
      if (key == "id") category.id = IdIn(value);
      if (key == "name") category.name = IdIn(value);
    });
    if (category.name.empty()) category.name = category.id;
    if (!categories_.emplace(category.id, file_.categories.size() - 1).second)
      throw ParseError{"another category has the id " + Quote(category.id)};
  }

  void ReadAnnotation(json::object object) {
    CocoFile::Annotation& annotation = file_.annotations.emplace_back();
    Reference& reference = references_.emplace_back(Reference{.place = place_});
    ForEachField(
        object, {"image_id", "category_id", "bbox"}, [&](std::string_view key, json::value value) {
          if (key == "image_id") reference.image = IdIn(value);
          if (key == "category_id") reference.category = IdIn(value);
          if (key == "iscrowd")
            annotation.is_crowd = value.type() == json::json_type::boolean ? bool(value.get_bool())
                                                                           : NumberIn(value) != 0;
          if (key == "segmentation" && with_segmentations_) ReadSegmentation(value, annotation);
          if (key != "bbox") return;
          if (value.type() != json::json_type::array)
            throw ParseError{"expected a list: [x, y, width, height]"};
          size_t count = 0;
          for (json::value number : value.get_array())
            annotation.box[std::min<size_t>(count++, 3)] = FloatIn(number);
          if (count != 4) throw ParseError{absl::StrCat("expected 4 numbers, got ", count)};
        });
  }

  static void ReadSegmentation(json::value value, CocoFile::Annotation& annotation) {
    if (value.type() == json::json_type::array) {
      for (json::value polygon : value.get_array()) {
        if (polygon.type() != json::json_type::array)
          throw ParseError{"expected a list for each polygon: [[x, y, x, y, ...]]"};
        std::vector<float> points;
        for (json::value number : polygon.get_array()) points.push_back(FloatIn(number));
        if (points.size() % 2 != 0) throw ParseError{"a polygon has an odd number of coordinates"};
        if (!points.empty()) annotation.polygons.push_back(std::move(points));
      }
      return;
    }
    for (json::field field : value.get_object()) {
      const std::string_view key = field.unescaped_key();
      if (key == "size") {
        size_t count = 0;
        for (json::value number : field.value().get_array())
          annotation.runs_size[count++ % 2] = SizeIn(number);
      } else if (key == "counts" && field.value().type() == json::json_type::string) {
        annotation.runs = UnpackRuns(field.value().get_string());
      } else if (key == "counts") {
        for (json::value number : field.value().get_array())
          annotation.runs.push_back(SizeIn(number));
      }
    }
  }

  void Link() {
    constexpr uint32_t kNone = UINT32_MAX;
    list_ = "annotations";
    for (item_ = 0; item_ < references_.size(); ++item_) {
      const auto& [image, category, place] = references_[item_];
      place_ = place;
      if (!categories_.contains(category))
        throw ParseError{"its category_id, " + Quote(category) +
                         ", is not among the \"categories\""};
      file_.annotations[item_].category = categories_[category];
      file_.annotations[item_].image = images_.contains(image) ? images_[image] : kNone;
    }
    file_.orphans = static_cast<int64_t>(
        std::erase_if(file_.annotations, [](const auto& a) { return a.image == kNone; }));
    std::ranges::stable_sort(file_.annotations, {}, &CocoFile::Annotation::image);
  }

  json::document& document_;
  const bool with_segmentations_;
  CocoFile file_;
  std::vector<Reference> references_;  // There is one for each annotation.
  absl::flat_hash_map<std::string, uint32_t> images_;
  absl::flat_hash_map<std::string, uint32_t> categories_;

  std::string_view list_;
  size_t item_ = 0;
  std::string_view field_;
  const char* place_ = nullptr;
};

// Finds a syntax error with a second parser, because simdjson does not say where the syntax is
// wrong.
absl::Status CheckSyntax(const std::string& text) {
  struct Checker : nlohmann::detail::json_sax_acceptor<nlohmann::json> {
    // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): sax_parse is a template.
    bool parse_error(size_t /*position*/, const std::string& /*token*/,
                     const nlohmann::json::exception& error) {
      const std::string_view message = error.what();
      status = Invalid("is not JSON: ", Quote(message.substr(message.find("] ") + 2, 300)));
      return false;
    }
    absl::Status status;
  } checker;
  nlohmann::json::sax_parse(text, &checker);
  return checker.status;
}

// simdjson allocates six times the text's size, for the worst case, but touches only about four
// bytes for each token. So the tokens are charged in place of its allocations.
class JsonLibrary {
 public:
  JsonLibrary() = default;
  JsonLibrary(const JsonLibrary&) = delete;
  ~JsonLibrary() {
    if (account_ != nullptr) account_->Add(-touched_bytes_);
    const UncountedHeap uncounted;
    parser = json::parser();
  }

  absl::Status AllocateFor(std::string_view text) {
    const auto is_separator = [](char c) { return c == ',' || c == ':' || c == '[' || c == '{'; };
    touched_bytes_ = 8 * std::ranges::count_if(text, is_separator);
    if (account_ != nullptr) account_->Add(touched_bytes_);
    FEEDLINE_RETURN_IF_ERROR(CheckTask());
    const UncountedHeap uncounted;
    if (parser.allocate(text.size()) == simdjson::SUCCESS) return absl::OkStatus();
    return SystemError(ENOMEM, "cannot parse");
  }

  json::parser parser;

 private:
  HeapAccount* const account_ = Task::Current().heap;
  int64_t touched_bytes_ = 0;
};

}  // namespace

absl::StatusOr<CocoFile> CocoFile::Read(const Storage& files, const std::string& path,
                                        bool with_segmentations) {
  FEEDLINE_ASSIGN(std::string text, ReadText(files, path));
  text.reserve(text.size() + simdjson::SIMDJSON_PADDING);
  JsonLibrary library;
  FEEDLINE_RETURN_IF_ERROR(WithContext(library.AllocateFor(text), Quote(path)));
  json::document document;
  Parser parser(document, with_segmentations);
  std::string problem;
  try {
    document = library.parser.iterate(text.data(), text.size(), text.capacity());
    return parser.Run();
  } catch (const simdjson::simdjson_error& error) {
    FEEDLINE_RETURN_IF_ERROR(WithContext(CheckSyntax(text), Quote(path)));
    problem =
        parser.place() == nullptr
            ? "expected an object with the lists \"images\", \"categories\" and \"annotations\""
            : error.what();
  } catch (const ParseError& complaint) {
    problem = complaint.text;
  }
  const absl::Status status = Invalid(parser.Where(), problem);
  if (parser.place() == nullptr) return WithContext(status, Quote(path));
  return AtLine(status, path, 1 + std::count(text.c_str(), parser.place(), '\n'));
}

std::pair<int64_t, std::string_view> CocoIdOrder(const std::string& id) {
  int64_t number = 0;
  return {absl::SimpleAtoi(id, &number) ? number : INT64_MAX, id};
}

std::span<const CocoFile::Annotation> CocoFile::AnnotationsOf(uint32_t image) const {
  return {std::ranges::lower_bound(annotations, image, {}, &Annotation::image),
          std::ranges::upper_bound(annotations, image, {}, &Annotation::image)};
}

}  // namespace feedline::engine
