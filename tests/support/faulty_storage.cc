// A plugin whose storage layer makes reads behave as on an unwell network file system.
//
//   FEEDLINE_SLOW_MICROSECONDS is added to every read. Without that variable, marker files work:
//   A read of FILE waits for as long as FILE.hangs exists, having made FILE.is-read.
//   A read of FILE fails with EIO for as long as FILE.fails exists.
//   Opening FILE adds a line to FILE.opens, if that exists.
//   Asking for the size of FILE by its name adds a line to FILE.stats, if that exists.
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <thread>

#include "core/plugin.h"

namespace {

using namespace feedline::engine;

const char* const kDelay = std::getenv("FEEDLINE_SLOW_MICROSECONDS");

bool IsMarked(const std::string& path, const char* marker) {
  std::error_code error;
  return kDelay == nullptr && std::filesystem::exists(path + marker, error);
}

class FaultyFile final : public FileBackend {
 public:
  FaultyFile(File inner, std::string path) : inner_(std::move(inner)), path_(std::move(path)) {}

  absl::Status Read(std::span<const ReadRange> ranges) const override {
    if (kDelay != nullptr)
      std::this_thread::sleep_for(std::chrono::microseconds(std::stoi(kDelay)));
    if (IsMarked(path_, ".hangs")) {
      std::ofstream(path_ + ".is-read").flush();
      while (IsMarked(path_, ".hangs")) std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
    if (IsMarked(path_, ".fails")) return SystemError(EIO, "cannot read");
    return inner_.ReadRanges(ranges);
  }
  absl::StatusOr<FileInfo> Stat() const override { return inner_.Stat(); }

 private:
  const File inner_;
  const std::string path_;
};

class FaultyStorage final : public StorageLayer {
 public:
  using StorageLayer::StorageLayer;

  absl::StatusOr<File> Open(const std::string& path) const override {
    FEEDLINE_ASSIGN(const File file, StorageLayer::Open(path));
    if (IsMarked(path, ".opens")) std::ofstream(path + ".opens", std::ios::app) << "opened\n";
    return File(std::make_shared<FaultyFile>(file, path), file.info());
  }
  absl::StatusOr<FileInfo> Stat(const std::string& path) const override {
    absl::StatusOr<FileInfo> info = StorageLayer::Stat(path);
    if (IsMarked(path, ".stats")) std::ofstream(path + ".stats", std::ios::app) << "asked\n";
    return info;
  }
};

std::vector<Schema> NoOperators() { return {}; }

}  // namespace

FEEDLINE_PLUGIN(NoOperators)
FEEDLINE_PLUGIN_STORAGE(FaultyStorage)
