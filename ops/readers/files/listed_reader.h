// The base of readers whose samples are whole files.
#pragma once

#include <memory>
#include <string>

#include "ops/readers/files/file_listing.h"
#include "ops/readers/reader.h"

namespace feedline::engine {

// file_suffix, normalize_names and pair_by.
std::vector<Arg> ListedReaderArgs();
NameOptions NameOptionsOf(const Arguments& args);

class ListedReader : public Reader {
 public:
  int64_t size() const final { return listing_->names.size(); }
  std::string SampleName(int64_t index) const final;
  ClassMap classes() const final { return listing_->labels.classes(); }

 protected:
  explicit ListedReader(const OpContext& context) : Reader(context), indexes_(context.indexes) {}

  // Lists what the arguments file_root, file_list and files name. With `files`, labels come from
  // `label_of`; with `file_list`, `label_separators` are those of LabelCells.
  absl::Status List(const OpContext& context, const FolderFilters& filters, Labels labels,
                    absl::FunctionRef<absl::Status(size_t, Labels&)> label_of,
                    std::optional<std::string> label_separators = std::nullopt);
  // `table` is the path of the one that names the files, if one does.
  void Adopt(std::string root, FileListing listing, std::string table = "");
  absl::Status SetUp(const OpContext& context, const Strings& settings,
                     std::vector<double> weights = {});

  std::string PathOf(int64_t index) const final;
  const Labels& labels() const { return listing_->labels; }

 private:
  std::optional<Pairing> pairing() const final { return pairing_; }
  uint64_t Reorder(std::span<const int64_t> order) final;

  IndexStore& indexes_;
  Pairing pairing_{this, Pairing::Order::kOfList};
  std::string root_;
  // Links in the root are followed once, so that moving one changes no running pipeline.
  std::string real_root_;
  std::shared_ptr<const FileListing> listing_;
};

// Where the names in the file at `list` start: at the argument file_root, or else beside it.
std::string RootFor(const OpContext& context, const std::string& list);

}  // namespace feedline::engine
