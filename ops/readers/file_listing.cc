#include "ops/readers/file_listing.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <simdjson.h>
#include <xxhash.h>

#include <algorithm>

#include "ops/readers/paths.h"
#include "ops/readers/shared_index.h"
#include "ops/readers/text_file.h"

namespace feedline::engine {
namespace {

// The last word of `line`, unless it is the only one.
absl::string_view LastWord(absl::string_view line) {
  const size_t gap = line.find_last_of(" \t");
  return gap == absl::string_view::npos ? absl::string_view() : line.substr(gap + 1);
}

absl::string_view Before(absl::string_view line, absl::string_view word) {
  return absl::StripTrailingAsciiWhitespace(line.substr(0, line.size() - word.size()));
}

bool IsNumber(absl::string_view word) {
  double number = 0;
  return !word.empty() && absl::SimpleAtod(word, &number);
}

class ListReader {
 public:
  ListReader(NameChecker& checker, FileListing& listing) : checker_(checker), listing_(listing) {}

  absl::Status AddLine(absl::string_view line) {
    Labels& labels = listing_.labels;
    absl::string_view name = Split(line);
    if (words_.empty() && labels.count() > 0) {
      return Invalid("expected a file name, white space and an integer label, got ",
                     Quote(std::string(line)),
                     line.find_first_of(",;") != absl::string_view::npos
                         ? "; for CSV, use readers.csv"
                         : "; for no labels, set num_labels=0");
    }
    for (auto word = words_.rbegin(); word != words_.rend(); ++word)
      FEEDLINE_RETURN_IF_ERROR(labels.AddText(*word));
    FEEDLINE_RETURN_IF_ERROR(labels.EndSample());
    // A name may contain spaces, so only the disk can tell "a.jpg 1 4" from a file named "a.jpg 1".
    if (IsNumber(LastWord(name)) && !checker_.Exists(name)) {
      return Invalid("expected ", labels.count(), labels.count() == 1 ? " label" : " labels",
                     ", but ", Quote(std::string(line)),
                     " seems to have several more; set num_labels");
    }
    if (name.size() > 2 && name.front() == '"' && name.back() == '"')
      name = name.substr(1, name.size() - 2);
    return checker_.Add(name, listing_.names);
  }

 private:
  // Puts the labels in `words_`, last first, and returns the rest.
  absl::string_view Split(absl::string_view line) {
    const Labels& labels = listing_.labels;
    words_.clear();
    // After a tab, the name of a class may have spaces.
    if (const size_t tab = line.rfind('\t');
        labels.are_names() && labels.count() == 1 && tab != absl::string_view::npos) {
      words_.push_back(absl::StripLeadingAsciiWhitespace(line.substr(tab + 1)));
      return Before(line, words_.back());
    }
    for (absl::string_view word;
         std::ssize(words_) != labels.count() && !(word = LastWord(line)).empty();) {
      // With any number of labels, the name ends at the last word that has an extension or is no
      // number.
      const bool is_label =
          labels.are_names() ? word.find('.') == absl::string_view::npos : IsNumber(word);
      if (labels.count() == kAnyNumberOfLabels && !is_label) break;
      words_.push_back(word);
      line = Before(line, word);
    }
    return line;
  }

  NameChecker& checker_;
  FileListing& listing_;
  std::vector<absl::string_view> words_;
};

}  // namespace

uint64_t Names::Fingerprint() const {
  return XXH3_64bits_withSeed(ends_.data(), ends_.size() * sizeof(ends_[0]),
                              XXH3_64bits(text_.data(), text_.size()));
}

std::shared_ptr<const FileListing> FileListing::Share(FileListing listing) {
  std::string key =
      absl::StrCat(listing.Fingerprint(), Name(listing.labels.dtype()), listing.labels.count());
  for (const auto& [name, label] : listing.labels.classes())
    absl::StrAppend(&key, " ", label, Quote(name));
  return *SharedIndex<FileListing>(
      key, [&]() -> absl::StatusOr<FileListing> { return std::move(listing); });
}

bool NameChecker::Exists(absl::string_view name) const {
  return files_.Open(JoinPath(root_, std::string(name))).ok();
}

absl::Status NameChecker::Add(absl::string_view name, Names& names) {
  if (!simdjson::validate_utf8(name.data(), name.size()) && !Exists(name)) {
    return Invalid("there is no file ", Quote(std::string(name)),
                   ", and its name is not UTF-8; save the list as UTF-8");
  }
  if (name.find('\\') == absl::string_view::npos) {
    names.Add({name.data(), name.size()});
    return absl::OkStatus();
  }
  if (!is_from_windows_) is_from_windows_ = !Exists(name);
  std::string path(name);
  if (*is_from_windows_) {
    if (path.size() > 2 && path[1] == ':' && path[2] == '\\') {
      return Invalid(Quote(path),
                     " is a path on a Windows drive; give names relative to file_root");
    }
    std::ranges::replace(path, '\\', '/');
  }
  names.Add(path);
  return absl::OkStatus();
}

absl::StatusOr<FileListing> ReadFileList(const FileAccess& files, const std::string& path,
                                         const std::string& root, Labels labels) {
  FEEDLINE_ASSIGN(const std::string text, ReadText(files, path));
  FileListing listing{std::move(labels)};
  listing.names.Reserve(text.size());
  NameChecker checker(files, root);
  ListReader reader(checker, listing);
  FEEDLINE_RETURN_IF_ERROR(
      ForEachLine(text, path, [&](absl::string_view line) { return reader.AddLine(line); }));
  if (listing.names.size() == 0) return Invalid(Quote(path), " lists no files");
  FEEDLINE_RETURN_IF_ERROR(listing.labels.Finish());
  return listing;
}

}  // namespace feedline::engine
