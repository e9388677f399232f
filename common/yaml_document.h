// The one YAML document of a spec or a configuration file.
#pragma once

#include <absl/strings/str_replace.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <optional>
#include <sstream>
#include <string>

namespace feedline {
namespace internal {

// Finds where a document's content starts, if it has any.
struct FirstContent final : YAML::EventHandler {
  using Mark = const YAML::Mark&;
  using Text = const std::string&;

  void OnScalar(Mark at, Text, YAML::anchor_t, Text) override { mark = mark.value_or(at); }
  void OnSequenceStart(Mark at, Text, YAML::anchor_t, YAML::EmitterStyle::value) override {
    mark = mark.value_or(at);
  }
  void OnMapStart(Mark at, Text, YAML::anchor_t, YAML::EmitterStyle::value) override {
    mark = mark.value_or(at);
  }
  void OnDocumentStart(Mark) override {}
  void OnDocumentEnd() override {}
  void OnNull(Mark, YAML::anchor_t) override {}
  void OnAlias(Mark, YAML::anchor_t) override {}
  void OnSequenceEnd() override {}
  void OnMapEnd() override {}

  std::optional<YAML::Mark> mark;
};

}  // namespace internal

// Null if the text has no content. Throws YAML::Exception.
inline YAML::Node LoadYamlDocument(std::string text) {
  // yaml-cpp does not take a lone CR for a line's end. In UTF-16 there are NULs between the bytes.
  if (text.find('\0') == std::string::npos)
    absl::StrReplaceAll({{"\r\n", "\n"}, {"\r", "\n"}}, &text);
  // Not YAML::LoadAll, which never returns from a stray comma.
  std::istringstream stream(text);
  YAML::Parser parser(stream);
  internal::FirstContent first;
  internal::FirstContent second;
  parser.HandleNextDocument(first);
  parser.HandleNextDocument(second);
  if (second.mark) throw YAML::ParserException(*second.mark, "the file holds one YAML document");
  if (!first.mark && parser)
    throw YAML::ParserException(YAML::Mark(), "it is empty, or starts with a stray character");
  return YAML::Load(text);
}

}  // namespace feedline
