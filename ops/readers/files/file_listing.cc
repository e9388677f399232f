#include "ops/readers/files/file_listing.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <simdjson.h>
#include <xxhash.h>

#include <algorithm>

#include "core/storage/text_file.h"
#include "ops/readers/paths.h"
#include "ops/readers/tables/label_cells.h"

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
  ListReader(NameChecker& checker, FileListing& listing, std::optional<std::string> separators)
      : checker_(checker),
        listing_(listing),
        cells_(listing.labels, std::move(separators), false) {}

  absl::Status AddLine(absl::string_view line) {
    Labels& labels = listing_.labels;
    FEEDLINE_ASSIGN(absl::string_view name, TakeLabels(line));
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
  // Adds the line's labels, and returns the rest of it.
  absl::StatusOr<absl::string_view> TakeLabels(absl::string_view line) {
    Labels& labels = listing_.labels;
    if (labels.count() == 0) return line;
    if (const absl::string_view list = PrintedListAtEnd(line); !list.empty()) {
      FEEDLINE_RETURN_IF_ERROR(cells_.AddSeveral(list));
      return Before(line, list);
    }
    const std::optional<std::string>& separators = cells_.separators();
    const bool splits_at_spaces =
        !separators || labels.count() == 1 || absl::StrContains(*separators, ' ');
    const absl::string_view name =
        Split(line, splits_at_spaces ? labels.count() : kAnyNumberOfLabels);
    if (words_.empty() && labels.count() > 0) {
      return Invalid("expected a file name, white space and an integer label, got ",
                     Quote(std::string(line)),
                     line.find_first_of(",;") != absl::string_view::npos
                         ? "; for CSV, use readers.csv"
                         : "; for no labels, set num_labels=0");
    }
    if (separators && labels.count() != 1) {
      FEEDLINE_RETURN_IF_ERROR(cells_.AddSeveral(line.substr(name.size())));
      return name;
    }
    for (auto word = words_.rbegin(); word != words_.rend(); ++word) {
      if (labels.are_names() && labels.count() != 1 &&
          word->find_first_of(";|,") != absl::string_view::npos && !labels.IsInClassMap(*word)) {
        return Invalid(Quote(std::string(*word)),
                       " may be one class or several; set label_separator");
      }
      FEEDLINE_RETURN_IF_ERROR(labels.AddText(*word));
    }
    return name;
  }

  // The list, such as ['a', 'b'], that follows the name. It is empty if there is none.
  absl::string_view PrintedListAtEnd(absl::string_view line) const {
    if (line.back() != ']') return {};
    const size_t gap = std::max(line.rfind(" [") + 1, line.rfind("\t[") + 1);
    return gap != 0 && cells_.AsList(line.substr(gap)) ? line.substr(gap) : absl::string_view();
  }

  // Puts the last `count` words in `words_`, last first, and returns the rest.
  absl::string_view Split(absl::string_view line, int count) {
    words_.clear();
    // After a tab, the name of a class may have spaces.
    if (const size_t tab = line.rfind('\t');
        listing_.labels.are_names() && count == 1 && tab != absl::string_view::npos) {
      words_.push_back(absl::StripLeadingAsciiWhitespace(line.substr(tab + 1)));
      return Before(line, words_.back());
    }
    for (absl::string_view word; std::ssize(words_) != count && !(word = LastWord(line)).empty();) {
      if (count == kAnyNumberOfLabels && !HoldsLabels(word)) break;
      words_.push_back(word);
      line = Before(line, word);
    }
    return line;
  }

  // With any number of labels, the name ends at the last word that has an extension or is no
  // number.
  bool HoldsLabels(absl::string_view word) const {
    if (listing_.labels.are_names()) return !absl::StrContains(word, '.');
    if (!cells_.separators()) return IsNumber(word);
    const std::vector<absl::string_view> parts =
        absl::StrSplit(word, absl::ByAnyChar(*cells_.separators()), absl::SkipEmpty());
    return std::ranges::all_of(parts, IsNumber);
  }

  NameChecker& checker_;
  FileListing& listing_;
  LabelCells cells_;
  std::vector<absl::string_view> words_;
};

}  // namespace

uint64_t Names::Fingerprint() const {
  return XXH3_64bits_withSeed(ends_.data(), ends_.size() * sizeof(ends_[0]),
                              XXH3_64bits(text_.data(), text_.size()));
}

absl::StatusOr<std::shared_ptr<const FileListing>> FileListing::MakeShared(
    IndexStore& indexes, absl::FunctionRef<absl::StatusOr<FileListing>()> make) {
  using Shared = std::shared_ptr<const FileListing>;
  FEEDLINE_ASSIGN(const Shared made, MakeCharged<FileListing>(make));
  std::string key =
      absl::StrCat(made->Fingerprint(), Name(made->labels.dtype()), made->labels.count());
  for (const auto& [name, label] : made->labels.classes())
    absl::StrAppend(&key, " ", label, Quote(name));
  FEEDLINE_ASSIGN(const std::shared_ptr<const Shared> first,
                  indexes.FindOrMake<Shared>(key, [&] { return absl::StatusOr<Shared>(made); }));
  return Shared(first, first->get());
}

std::string NameChecker::OnDisk(absl::string_view name) {
  std::string whole = absl::StrCat(name, options_.suffix);
  return options_.normalizes ? disk_.Find(whole) : whole;
}

bool NameChecker::Exists(absl::string_view name) {
  return files_.Open(JoinPath(root_, OnDisk(name))).ok();
}

absl::Status NameChecker::Add(absl::string_view name, Names& names) {
  if (!simdjson::validate_utf8(name.data(), name.size()) && !Exists(name)) {
    return Invalid("there is no file ", Quote(std::string(name)),
                   ", and its name is not UTF-8; save the list as UTF-8");
  }
  if (name.find('\\') == absl::string_view::npos) {
    names.Add(OnDisk(name));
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
  names.Add(OnDisk(path));
  return absl::OkStatus();
}

absl::StatusOr<FileListing> ReadFileList(const Storage& files, const std::string& path,
                                         NameChecker checker, Labels labels,
                                         std::optional<std::string> label_separators) {
  FileListing listing{std::move(labels)};
  ListReader reader(checker, listing, std::move(label_separators));
  FEEDLINE_RETURN_IF_ERROR(ForEachLineOfFile(files, path, [&](absl::string_view line) {
    // By now the file is known to be text, and its names cannot take more than it does.
    if (listing.names.size() == 0)
      listing.names.Reserve(files.Stat(path).value_or(FileInfo()).size);
    return reader.AddLine(line);
  }));
  listing.names.ShrinkIfSparse();
  if (listing.names.size() == 0) return Invalid(Quote(path), " lists no files");
  FEEDLINE_RETURN_IF_ERROR(listing.labels.Finish());
  return listing;
}

}  // namespace feedline::engine
