// The one YAML document of a spec or a configuration file.
#pragma once

#include <absl/strings/str_replace.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <optional>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

#include "common/yaml_typos.h"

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

inline YAML::Node LoadOnlyDocument(const std::string& text) {
  // Not YAML::LoadAll, which never returns from a stray comma.
  std::istringstream stream(text);
  YAML::Parser parser(stream);
  FirstContent first;
  FirstContent second;
  parser.HandleNextDocument(first);
  parser.HandleNextDocument(second);
  if (second.mark) throw YAML::ParserException(*second.mark, "the file holds one YAML document");
  if (!first.mark && parser)
    throw YAML::ParserException(YAML::Mark(), "it is empty, or starts with a stray character");
  return YAML::Load(text);
}

// The parser's columns count bytes. This one counts characters, as an editor does.
inline YAML::Mark MarkAt(std::string_view text, size_t offset) {
  const std::string_view before = text.substr(0, offset);
  const std::string_view line = before.substr(before.rfind('\n') + 1);
  YAML::Mark mark;
  mark.line = static_cast<int>(std::ranges::count(before, '\n'));
  mark.column =
      static_cast<int>(std::ssize(line) - std::ranges::count_if(line, ContinuesCharacter));
  return mark;
}

inline YAML::ParserException ErrorFor(std::string_view text, const YamlTypo& typo) {
  const YAML::Mark mark = MarkAt(text, typo.offset);
  return {mark, "column " + std::to_string(mark.column + 1) + " has " + std::string(typo.name) +
                    "; " + std::string(typo.advice)};
}

// Blames the nearest typo that is on the error's line or the one before, where some faults lie that
// the parser notices late. Without one, it adds the column to the parser's own words.
inline YAML::ParserException Explained(std::string_view text, const std::vector<YamlTypo>& typos,
                                       const YAML::Exception& error) {
  const size_t offset = std::min<size_t>(std::max(error.mark.pos, 0), text.size());
  const YAML::Mark mark = MarkAt(text, offset);
  const auto after =
      std::ranges::upper_bound(typos, text.find('\n', offset), {}, &YamlTypo::offset);
  const std::string words = error.msg + " at column " + std::to_string(mark.column + 1);
  if (after == typos.begin() || MarkAt(text, after[-1].offset).line < mark.line - 1)
    return {mark, words};
  const YAML::ParserException typo = ErrorFor(text, after[-1]);
  return {typo.mark, typo.msg + " (the parser says: " + error.msg + ")"};
}

}  // namespace internal

// Takes what DecodeText gave, and returns null if that has no content. Throws YAML::Exception,
// whose message gives the column.
inline YAML::Node LoadYamlDocument(std::string text) {
  // YAML also allows UTF-16 with no mark. That has NULs, and is for the parser alone to read.
  if (text.find('\0') != std::string::npos) return internal::LoadOnlyDocument(text);
  // yaml-cpp does not take a lone CR for a line's end.
  absl::StrReplaceAll({{"\r\n", "\n"}, {"\r", "\n"}}, &text);
  const std::vector<YamlTypo> typos = FindYamlTypos(text);
  if (!typos.empty() && typos.back().is_certain) throw internal::ErrorFor(text, typos.back());
  try {
    return internal::LoadOnlyDocument(text);
  } catch (const YAML::Exception& error) {
    throw internal::Explained(text, typos, error);
  }
}

}  // namespace feedline
