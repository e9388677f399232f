// A pipeline's readers advance together, so sample i of one meets sample i of each other. This
// decides whether the order in which a reader has listed its files is the right one for that.
#pragma once

#include <string>
#include <vector>

#include "core/schema/schema.h"

namespace feedline::engine {

enum class PairBy { kAuto, kName, kPosition };

Arg PairByArg();

// What pairing needs to know of a reader that has a file for each sample.
struct Pairing {
  enum class Order {
    kOfFolder,  // Nobody chose the order, so it gives way to another reader's.
    kOfList,    // The user may have chosen the order, so it gives way only with pair_by="name".
    kFixed,     // The reader cannot change the order, and has no pair_by.
  };

  const Dataset* dataset;
  Order order;
  PairBy pair_by = PairBy::kAuto;
  std::string table;  // This is the path of the table that names the files, if one does.
  std::string name;   // The reader's name is set only for an earlier reader.
};

// Returns the samples of `reader` in the order in which they meet those of the earlier readers, or
// nothing if they stay as they are.
absl::StatusOr<std::vector<int64_t>> PairedOrder(const Pairing& reader,
                                                 const std::vector<Pairing>& earlier);

}  // namespace feedline::engine
