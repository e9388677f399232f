// The base of readers whose samples are whole files.
#pragma once

#include <memory>
#include <string>

#include "ops/readers/file_listing.h"
#include "ops/readers/reader.h"

namespace feedline::engine {

class ListedReader : public Reader {
 public:
  int64_t size() const final { return listing_->names.size(); }
  std::string Source(int64_t index) const final;
  ClassMap classes() const final { return listing_->labels.classes(); }

 protected:
  using Reader::Reader;

  // Lists what the arguments file_root, file_list and files name. With `files`, labels come from
  // `label_of`.
  absl::Status List(const OpContext& context, const FolderFilters& filters, Labels labels,
                    absl::FunctionRef<absl::Status(size_t, Labels&)> label_of);
  void Adopt(std::string root, FileListing listing);
  absl::Status SetUp(const OpContext& context, const Strings& settings,
                     std::vector<double> weights = {});

  std::string PathOf(int64_t index) const final;
  const Labels& labels() const { return listing_->labels; }

 private:
  std::string root_;
  std::string real_root_;  // So that a link that is moved changes no running pipeline.
  std::shared_ptr<const FileListing> listing_;
};

// Where the names in the file at `list` start: at the argument file_root, or else beside it.
std::string RootFor(const OpContext& context, const std::string& list);

}  // namespace feedline::engine
