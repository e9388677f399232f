#include "server/dali/names.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>

#include <map>

namespace feedline::engine {
namespace {

using Renames = std::map<std::string, std::string>;

std::string Renamed(const Renames& renames, const std::string& name) {
  const auto found = renames.find(name);
  return found != renames.end() ? found->second : name;
}

}  // namespace

std::string OperatorFromDali(const std::string& schema) {
  std::string name;
  for (const char c : absl::StrReplaceAll(schema, {{"experimental__", ""}, {"__", "."}})) {
    const bool starts_word = name.empty() || name.back() == '.';
    if (c == '_') continue;  // It marks DALI's hidden operators.
    if (absl::ascii_isupper(c) && !starts_word) name += '_';
    name += absl::ascii_tolower(c);
  }
  return Renamed({{"file_reader", "readers.file"},
                  {"readers.t_f_record", "readers.tfrecord"},
                  {"t_f_record_reader", "readers.tfrecord"},
                  {"readers.c_o_c_o", "readers.coco"},
                  {"c_o_c_o_reader", "readers.coco"},
                  {"numpy_reader", "readers.numpy"},
                  {"image_decoder", "decoders.image"},
                  {"image_decoder_crop", "decoders.image_crop"},
                  {"image_decoder_random_crop", "decoders.image_random_crop"},
                  {"coin_flip", "random.coin_flip"},
                  {"uniform", "random.uniform"},
                  {"normal_distribution", "random.normal"}},
                 name);
}

std::string FunctionFromDali(const std::string& function) {
  return "math." + Renamed({{"sub", "subtract"},
                            {"mul", "multiply"},
                            {"fdiv", "divide"},
                            {"div", "trunc_divide"},
                            {"mod", "trunc_mod"},
                            {"minus", "negate"},
                            {"eq", "equal"},
                            {"neq", "not_equal"},
                            {"lt", "less"},
                            {"leq", "less_equal"},
                            {"gt", "greater"},
                            {"geq", "greater_equal"},
                            {"bitand", "bitwise_and"},
                            {"bitor", "bitwise_or"},
                            {"bitxor", "bitwise_xor"}},
                           function);
}

}  // namespace feedline::engine
