#include "ops/readers/listed_reader.h"

#include <filesystem>

#include "ops/readers/paths.h"

namespace feedline::engine {
namespace {

// An empty root is usually an unset variable. Reading the working directory would hide that.
bool HasRoot(const Arguments& args) {
  return args.Has("file_root") && !args.String("file_root").empty();
}

}  // namespace

std::string RootFor(const OpContext& context, const std::string& list) {
  if (HasRoot(context.args))
    return JoinPath(context.working_directory, context.args.String("file_root"));
  return std::filesystem::path(list).parent_path();
}

absl::Status ListedReader::List(const OpContext& context, const FolderFilters& filters,
                                Labels labels,
                                absl::FunctionRef<absl::Status(size_t, Labels&)> label_of) {
  const Arguments& args = context.args;
  FEEDLINE_RETURN_IF_ERROR(args.Exclusive({"files"}, {"file_list"}));
  const std::string list =
      JoinPath(context.working_directory, args.Has("file_list") ? args.String("file_list") : "");
  const std::string root = RootFor(context, list);
  absl::StatusOr<FileListing> listing = Invalid("needs file_root, file_list or files");
  if (args.Has("files")) {
    listing = FileListing{std::move(labels)};
    for (const std::string& name : args.StringList("files")) {
      FEEDLINE_RETURN_IF_ERROR(label_of(listing->names.size(), listing->labels));
      FEEDLINE_RETURN_IF_ERROR(listing->labels.EndSample());
      listing->names.Add(name);
    }
    FEEDLINE_RETURN_IF_ERROR(listing->labels.Finish());
  } else if (args.Has("file_list")) {
    listing = ReadFileList(files(), list, root, std::move(labels));
    FEEDLINE_RETURN_IF_ERROR(InArgument(listing.status(), "file_list"));
  } else if (HasRoot(args)) {
    Strings remarks;
    listing = ListFolder(files(), root, filters, std::move(labels), remarks);
    FEEDLINE_RETURN_IF_ERROR(InArgument(listing.status(), "file_root"));
    for (const std::string& remark : remarks) AddWarning(remark);
  }
  FEEDLINE_RETURN_IF_ERROR(listing.status());
  Adopt(root, *std::move(listing));
  return absl::OkStatus();
}

void ListedReader::Adopt(std::string root, FileListing listing) {
  root_ = std::move(root);
  real_root_ = RealPath(root_);
  listing_ = FileListing::Share(std::move(listing));
}

absl::Status ListedReader::SetUp(const OpContext& context, const Strings& settings,
                                 std::vector<double> weights) {
  return Reader::SetUp(context, listing_->Fingerprint(), real_root_, settings, std::move(weights));
}

std::string ListedReader::Source(int64_t index) const {
  return JoinPath(root_, listing_->names[index]);
}

std::string ListedReader::PathOf(int64_t index) const {
  return JoinPath(real_root_, listing_->names[index]);
}

}  // namespace feedline::engine
