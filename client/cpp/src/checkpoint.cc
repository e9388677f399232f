#include "client/cpp/src/checkpoint.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "feedline/error.h"

namespace feedline::internal {
namespace {

constexpr int kVersion = 2;

// By their numbers in service.proto. A state that began in version 1 may not know its order.
std::array<nlohmann::json, 4> OrderNames() {
  return {nullptr, "sequential", "shuffled", "shuffled for shards"};
}

int64_t Integer(const nlohmann::json& state, const std::string& key) {
  if (!state.contains(key) || !state[key].is_number_integer()) {
    throw Error("not a Feedline checkpoint: \"" + key + "\" is missing or not an integer");
  }
  return state[key];
}

}  // namespace

std::string ToCheckpoint(const v1::Cursor& cursor) {
  return nlohmann::ordered_json{{"version", kVersion},
                                {"dataset_fingerprint", cursor.dataset_fingerprint()},
                                {"dataset_size", cursor.dataset_size()},
                                {"order_seed", cursor.order_seed()},
                                {"epoch", cursor.epoch()},
                                {"position", cursor.position()},
                                {"seed", cursor.seed()},
                                {"listing_version", cursor.listing_version()},
                                {"class_count", cursor.class_count()},
                                {"class_fingerprint", cursor.class_fingerprint()},
                                {"order", OrderNames().at(cursor.order())}}
      .dump();
}

v1::Cursor FromCheckpoint(const std::string& text) {
  try {
    const nlohmann::json state = nlohmann::json::parse(text);
    const int64_t version = Integer(state, "version");
    if (version < 1 || version > kVersion) {
      throw Error("the checkpoint has format version " + std::to_string(version) +
                  ", but this client reads versions 1 to " + std::to_string(kVersion));
    }
    v1::Cursor cursor;
    cursor.set_dataset_size(Integer(state, "dataset_size"));
    cursor.set_order_seed(Integer(state, "order_seed"));
    cursor.set_epoch(Integer(state, "epoch"));
    cursor.set_position(Integer(state, "position"));
    cursor.set_dataset_fingerprint(state.at("dataset_fingerprint").get<std::string>());
    cursor.set_listing_version(1);
    if (version == 1) return cursor;
    cursor.set_seed(Integer(state, "seed"));
    cursor.set_listing_version(static_cast<uint32_t>(Integer(state, "listing_version")));
    cursor.set_class_count(Integer(state, "class_count"));
    cursor.set_class_fingerprint(state.at("class_fingerprint").get<std::string>());
    const auto names = OrderNames();
    const auto* const order = std::find(names.begin(), names.end(), state.at("order"));
    if (order == names.end())
      throw Error("not a Feedline checkpoint: there is no order " + state["order"].dump());
    cursor.set_order(static_cast<v1::Cursor::Order>(order - names.begin()));
    return cursor;
  } catch (const nlohmann::json::exception& error) {
    throw Error(std::string("not a Feedline checkpoint: ") + error.what());
  }
}

}  // namespace feedline::internal
