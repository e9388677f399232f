#include "ops/readers/files/listed_reader.h"

#include <filesystem>

#include "ops/readers/paths.h"

namespace feedline::engine {
namespace {

// An empty root is usually an unset variable. Reading the working directory would hide that.
bool HasRoot(const Arguments& args) {
  return args.Has("file_root") && !args.String("file_root").empty();
}

}  // namespace

std::vector<Arg> ListedReaderArgs() {
  return {
      Arg::String("file_suffix",
                  "Suffix appended to each listed file name, such as `.jpg` for a list of ids."),
      Arg::Bool(
          "normalize_names",
          "Compares the names of files and classes in Unicode's NFC, so that an accent is the "
          "same whether it is composed or not. Otherwise they are compared byte for byte.")
          .Default(1),
      PairByArg(),
  };
}

NameOptions NameOptionsOf(const Arguments& args) {
  return {args.Has("file_suffix") ? args.String("file_suffix") : "", args.Bool("normalize_names")};
}

std::string RootFor(const OpContext& context, const std::string& list) {
  if (HasRoot(context.args))
    return JoinPath(context.working_directory, context.args.String("file_root"));
  return std::filesystem::path(list).parent_path();
}

absl::Status ListedReader::List(const OpContext& context, const FolderFilters& filters,
                                Labels labels,
                                absl::FunctionRef<absl::Status(size_t, Labels&)> label_of,
                                std::optional<std::string> label_separators) {
  const Arguments& args = context.args;
  FEEDLINE_RETURN_IF_ERROR(args.Exclusive({"files"}, {"file_list"}));
  const std::string list =
      JoinPath(context.working_directory, args.Has("file_list") ? args.String("file_list") : "");
  const std::string root = RootFor(context, list);
  NameChecker checker(files(), root, NameOptionsOf(args));
  absl::StatusOr<FileListing> listing = Invalid("needs file_root, file_list or files");
  if (args.Has("files")) {
    listing = FileListing{std::move(labels)};
    for (const std::string& name : args.StringList("files")) {
      FEEDLINE_RETURN_IF_ERROR(label_of(listing->names.size(), listing->labels));
      FEEDLINE_RETURN_IF_ERROR(listing->labels.EndSample());
      listing->names.Add(checker.OnDisk(name));
    }
    FEEDLINE_RETURN_IF_ERROR(listing->labels.Finish());
  } else if (args.Has("file_list")) {
    listing = ReadFileList(files(), list, std::move(checker), std::move(labels),
                           std::move(label_separators));
    FEEDLINE_RETURN_IF_ERROR(InArgument(listing.status(), "file_list"));
  } else if (HasRoot(args)) {
    if (args.Has("file_suffix"))
      return InArgument(Invalid("can only be given with file_list or files"), "file_suffix");
    pairing_.order = Pairing::Order::kOfFolder;
    Strings remarks;
    listing = ListFolder(context, root, filters, std::move(labels), remarks);
    FEEDLINE_RETURN_IF_ERROR(InArgument(listing.status(), "file_root"));
    for (const std::string& remark : remarks) AddWarning(remark);
  }
  FEEDLINE_RETURN_IF_ERROR(listing.status());
  Adopt(root, *std::move(listing));
  return absl::OkStatus();
}

void ListedReader::Adopt(std::string root, FileListing listing, std::string table) {
  pairing_.table = std::move(table);
  root_ = std::move(root);
  real_root_ = files().RealPath(root_);
  listing_ = FileListing::Deduplicate(std::move(listing), indexes_);
}

absl::Status ListedReader::SetUp(const OpContext& context, const Strings& settings,
                                 std::vector<double> weights) {
  pairing_.pair_by = context.args.Enum<PairBy>("pair_by");
  return Reader::SetUp(context, listing_->Fingerprint(), real_root_, settings, std::move(weights));
}

uint64_t ListedReader::Reorder(std::span<const int64_t> order) {
  FileListing reordered{listing_->labels.Reordered(order)};
  for (const int64_t index : order) reordered.names.Add(listing_->names[index]);
  listing_ = FileListing::Deduplicate(std::move(reordered), indexes_);
  return listing_->Fingerprint();
}

std::string ListedReader::SampleName(int64_t index) const {
  return JoinPath(root_, listing_->names[index]);
}

std::string ListedReader::PathOf(int64_t index) const {
  return JoinPath(real_root_, listing_->names[index]);
}

}  // namespace feedline::engine
