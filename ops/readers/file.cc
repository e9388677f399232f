#include <filesystem>
#include <limits>

#include "core/schema/schema.h"
#include "ops/readers/file_listing.h"
#include "ops/readers/order_args.h"

namespace feedline::engine {
namespace {

class FileReader final : public Operator, public Dataset {
 public:
  FileReader(const FileAccess& files, std::string root, FileListing listing, OrderOptions order)
      : files_(files),
        root_(std::move(root)),
        real_root_(RealPath(root_)),
        listing_(FileListing::Share(std::move(listing))),
        order_(order) {}

  std::vector<TensorSpec> Outputs() const override {
    return {{DType::kUint8, {kVaries}}, {DType::kInt32, {1}}};
  }

  absl::Status Run(CpuSample& sample) const override {
    const int64_t index = sample.id().index;
    FEEDLINE_ASSIGN(const InputFile file, Open(index));
    sample.NoteSource(file.stamp());
    FEEDLINE_ASSIGN(std::byte* const content,
                    sample.Allocate(0, {static_cast<int64_t>(file.size())}));
    FEEDLINE_ASSIGN(std::byte* const label, sample.Allocate(1, {1}));
    StoreFrom(listing_->label(index), label, DType::kInt32, 0);
    return file.Read(0, {content, file.size()});
  }

  const Dataset* dataset() const override { return this; }
  int64_t size() const override { return listing_->size(); }
  std::string Source(int64_t index) const override {
    return JoinPath(root_, listing_->name(index));
  }
  uint64_t Fingerprint() const override { return listing_->Fingerprint(); }
  std::string Identity() const override { return absl::StrCat(Fingerprint(), " ", real_root_); }
  uint64_t Stamp(int64_t index) const override {
    const absl::StatusOr<InputFile> file = Open(index);
    return file.ok() ? file->stamp() : 0;
  }
  const OrderOptions& order() const override { return order_; }

 private:
  absl::StatusOr<InputFile> Open(int64_t index) const {
    return files_.Open(JoinPath(real_root_, listing_->name(index)));
  }
  const FileAccess& files_;
  const std::string root_;
  const std::string real_root_;  // So that a link that is moved changes no running pipeline.
  const std::shared_ptr<const FileListing> listing_;
  const OrderOptions order_;
};

absl::StatusOr<FileListing> ListGivenFiles(const Arguments& args) {
  const Strings& names = args.StringList("files");
  const Ints* labels = args.Has("labels") ? &args.IntList("labels") : nullptr;
  if (labels != nullptr && labels->size() != names.size()) {
    return InArgument(Invalid("has ", labels->size(), " values for ", names.size(), " files"),
                      "labels");
  }
  FileListing listing;
  for (size_t i = 0; i < names.size(); ++i) {
    listing.Add(names[i], static_cast<int32_t>(labels != nullptr ? (*labels)[i] : i));
  }
  return listing;
}

OperatorOr Create(const OpContext& context) {
  const Arguments& args = context.args;
  FEEDLINE_RETURN_IF_ERROR(args.Exclusive({"files"}, {"file_list"}));
  if (args.Has("labels") && !args.Has("files")) {
    return InArgument(Invalid("can only be given with files"), "labels");
  }
  FEEDLINE_ASSIGN(const OrderOptions order, ReadOrderOptions(args));

  const auto path = [&](const char* name) {
    return JoinPath(context.working_directory, args.String(name));
  };
  // An empty root is usually an unset variable. Reading the working directory would hide that.
  const bool has_root = args.Has("file_root") && !args.String("file_root").empty();
  std::string root = has_root ? path("file_root") : context.working_directory;
  absl::StatusOr<FileListing> listing;
  if (args.Has("files")) {
    FEEDLINE_ASSIGN(listing, ListGivenFiles(args));
  } else if (args.Has("file_list")) {
    if (!has_root) root = std::filesystem::path(path("file_list")).parent_path();
    listing = ReadFileList(context.files, path("file_list"), root);
    FEEDLINE_RETURN_IF_ERROR(InArgument(listing.status(), "file_list"));
  } else if (has_root) {
    listing = ListFolder(context.files, root,
                         {args.StringList("file_filters"),
                          args.Has("dir_filters") ? args.StringList("dir_filters") : Strings(),
                          args.Bool("case_sensitive_filter")});
    FEEDLINE_RETURN_IF_ERROR(InArgument(listing.status(), "file_root"));
  } else {
    return Invalid("needs file_root, file_list or files");
  }
  return std::make_unique<FileReader>(context.files, std::move(root), *std::move(listing), order);
}

const bool kRegistered = Register({
    .name = "readers.file",
    .doc = "Reads whole files. Returns their bytes (uint8) and their labels (int32, shape [1]).",
    .min_inputs = 0,
    .max_inputs = 0,
    .outputs = 2,
    .args = Args(
        {{Arg::String("file_root",
                      "A folder with a folder for each class, numbered in sorted order, or with "
                      "the files themselves, all of class 0. With `file_list` or `files`, where "
                      "their names start."),
          Arg::String("file_list",
                      "A text file with a name and an integer label on each line. Without "
                      "`file_root`, names start at its folder."),
          Arg::String("files", "The files' names.").List(1),
          Arg::Int("labels", "A label for each of `files`; by default its place in that list.")
              .List()
              .Range(std::numeric_limits<int32_t>::min(), std::numeric_limits<int32_t>::max()),
          Arg::String("file_filters", "Glob patterns for the files to take from `file_root`.")
              .List(1)
              .Default(Strings{"*.jpg", "*.jpeg", "*.png", "*.bmp", "*.tif", "*.tiff", "*.pnm",
                               "*.ppm", "*.pgm", "*.pbm", "*.jp2", "*.webp", "*.flac", "*.ogg",
                               "*.wav"}),
          Arg::String("dir_filters", "Glob patterns for the class folders to take.").List(),
          Arg::Bool("case_sensitive_filter", "Whether the patterns mind letter case.").Default(0)},
         OrderArgs()}),
    .create = Create,
});

}  // namespace
}  // namespace feedline::engine
