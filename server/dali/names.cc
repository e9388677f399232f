#include "server/dali/names.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>

#include <map>

#include "core/schema/schema.h"

namespace feedline::engine {
namespace {

using Renames = std::map<std::string, std::string>;

std::string Renamed(const Renames& renames, const std::string& name) {
  const auto found = renames.find(name);
  return found != renames.end() ? found->second : name;
}

}  // namespace

std::string OperatorFromDali(const std::string& schema) {
  // Once the words are run together, DALI's "readers__TFRecord" is our "readers.tfrecord".
  const auto squeezed = [](const std::string& name) {
    return absl::AsciiStrToLower(absl::StrReplaceAll(name, {{"_", ""}}));
  };
  std::string name =
      Renamed({{"filereader", "readers.file"},
               {"tfrecordreader", "readers.tfrecord"},
               {"cocoreader", "readers.coco"},
               {"numpyreader", "readers.numpy"},
               {"imagedecoder", "decoders.image"},
               {"imagedecodercrop", "decoders.imagecrop"},
               {"imagedecoderrandomcrop", "decoders.imagerandomcrop"},
               {"imagedecoderslice", "decoders.imageslice"},
               {"audiodecoder", "decoders.audio"},
               {"coinflip", "random.coinflip"},
               {"uniform", "random.uniform"},
               {"normaldistribution", "random.normal"},
               {"transformtranslation", "transforms.translation"},
               {"shape", "shapes"}},
              squeezed(absl::StrReplaceAll(schema, {{"experimental__", ""}, {"__", "."}})));
  for (const auto& [known, unused] : AllSchemas()) {
    if (squeezed(known) == name) return known;
  }
  return name;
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
