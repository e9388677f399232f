#include "client/cpp/src/checkpoint.h"

#include <nlohmann/json.hpp>

#include "feedline/error.h"

namespace feedline::internal {
namespace {

constexpr int kVersion = 1;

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
                                {"position", cursor.position()}}
      .dump();
}

v1::Cursor FromCheckpoint(const std::string& text) {
  try {
    const nlohmann::json state = nlohmann::json::parse(text);
    if (const int64_t version = Integer(state, "version"); version != kVersion) {
      throw Error("the checkpoint has format version " + std::to_string(version) +
                  ", but this client reads version " + std::to_string(kVersion));
    }
    v1::Cursor cursor;
    cursor.set_dataset_size(Integer(state, "dataset_size"));
    cursor.set_order_seed(Integer(state, "order_seed"));
    cursor.set_epoch(Integer(state, "epoch"));
    cursor.set_position(Integer(state, "position"));
    cursor.set_dataset_fingerprint(state.at("dataset_fingerprint").get<std::string>());
    return cursor;
  } catch (const nlohmann::json::exception& error) {
    throw Error(std::string("not a Feedline checkpoint: ") + error.what());
  }
}

}  // namespace feedline::internal
