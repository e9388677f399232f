// A table of files with a header row, as CSV or its kin.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ops/readers/file_listing.h"

namespace feedline::engine {

// Columns are matched whatever their letter case.
struct ManifestColumns {
  std::string file;
  Strings labels;
  std::optional<std::string> weight;
  bool has_decimal_commas = false;
};

struct Manifest {
  FileListing listing;
  std::vector<double> weights;  // Empty without a column for them.
};

// The header is the first row that has the file column, and the delimiter is the one that makes
// it so. Rows above it, blank rows and repeats of it are skipped.
absl::StatusOr<Manifest> ReadManifest(const FileAccess& files, const std::string& path,
                                      const std::string& root, const ManifestColumns& columns,
                                      Labels labels);

}  // namespace feedline::engine
