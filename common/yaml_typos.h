// Finds the characters that get into YAML from word processors, web pages and input methods. They
// look like YAML's own, so the parser's error, if there is one, does not show what is wrong.
#pragma once

#include <absl/strings/ascii.h>

#include <algorithm>
#include <optional>
#include <string_view>
#include <vector>

namespace feedline {

struct YamlTypo {
  size_t offset;  // In bytes.
  std::string_view name;
  std::string_view advice;
  // If it is not certain, the text may be valid, and it only serves to explain a parser's error.
  bool is_certain;
};

namespace internal {

struct LookAlike {
  enum Kind { kSpace, kInvisible, kQuote, kColon, kComma, kDash };

  std::string_view bytes;
  Kind kind;
  std::string_view name;
};

// Returns the one that `text` starts with, or null. Single bytes are those of Windows-1252.
inline const LookAlike* LookAlikeAt(std::string_view text) {
  using enum LookAlike::Kind;
  static constexpr LookAlike kAll[] = {
      {"\u00A0", kSpace, "a no-break space (U+00A0)"},
      {"\xA0", kSpace, "a no-break space (byte 0xA0)"},
      {"\u2002", kSpace, "an en space (U+2002)"},
      {"\u2003", kSpace, "an em space (U+2003)"},
      {"\u2007", kSpace, "a figure space (U+2007)"},
      {"\u2009", kSpace, "a thin space (U+2009)"},
      {"\u202F", kSpace, "a narrow no-break space (U+202F)"},
      {"\u3000", kSpace, "a full-width space (U+3000)"},
      {"\u00AD", kInvisible, "a soft hyphen (U+00AD)"},
      {"\u200B", kInvisible, "a zero-width space (U+200B)"},
      {"\u200C", kInvisible, "a zero-width non-joiner (U+200C)"},
      {"\u200D", kInvisible, "a zero-width joiner (U+200D)"},
      {"\u200E", kInvisible, "a left-to-right mark (U+200E)"},
      {"\u200F", kInvisible, "a right-to-left mark (U+200F)"},
      {"\u2028", kInvisible, "a line separator (U+2028)"},
      {"\u2060", kInvisible, "a word joiner (U+2060)"},
      {"\uFEFF", kInvisible, "a byte order mark (U+FEFF)"},
      {"\u2018", kQuote, "a curly quote (U+2018)"},
      {"\u2019", kQuote, "a curly quote (U+2019)"},
      {"\u201C", kQuote, "a curly quote (U+201C)"},
      {"\u201D", kQuote, "a curly quote (U+201D)"},
      {"\u201E", kQuote, "a curly quote (U+201E)"},
      {"\x91", kQuote, "a curly quote (byte 0x91)"},
      {"\x92", kQuote, "a curly quote (byte 0x92)"},
      {"\x93", kQuote, "a curly quote (byte 0x93)"},
      {"\x94", kQuote, "a curly quote (byte 0x94)"},
      {"\uFF1A", kColon, "a full-width colon (U+FF1A)"},
      {"\uFF0C", kComma, "a full-width comma (U+FF0C)"},
      {"\u2013", kDash, "an en dash (U+2013)"},
      {"\u2014", kDash, "an em dash (U+2014)"},
      {"\u2022", kDash, "a bullet (U+2022)"},
      {"\u2212", kDash, "a minus sign (U+2212)"},
  };
  if (text.empty() || absl::ascii_isascii(text[0])) return nullptr;
  const auto* const found =
      std::ranges::find_if(kAll, [&](const LookAlike& one) { return text.starts_with(one.bytes); });
  return found == std::end(kAll) ? nullptr : found;
}

inline bool ContinuesCharacter(char byte) { return (byte & 0xC0) == 0x80; }

// Follows just enough of YAML's syntax to know where a key or a value starts, and what is quoted or
// a comment. Within a value, as in a file's name, any character may be meant.
class TypoScanner {
 public:
  explicit TypoScanner(std::string_view text) : text_(text) {}

  // Returns the typos in order, up to the first that is certain.
  std::vector<YamlTypo> Scan() && {
    StartLine();
    while (at_ < text_.size() && !is_done_) Step();
    return std::move(typos_);
  }

 private:
  // The text ends as a line does.
  char At(size_t offset) const { return offset < text_.size() ? text_[offset] : '\n'; }
  bool IsBlankAt(size_t offset) const { return absl::ascii_isspace(At(offset)); }
  bool IsFlowMarkAt(size_t offset) const {
    return flow_depth_ > 0 && std::string_view(",[]{}").find(At(offset)) != std::string_view::npos;
  }
  bool EndsValueAt(size_t offset) const {
    return IsBlankAt(offset) || IsFlowMarkAt(offset) || At(offset) == ':';
  }
  size_t LineEnd() const { return std::min(text_.find('\n', at_), text_.size()); }

  void Note(size_t offset, std::string_view name, std::string_view advice, bool is_certain) {
    constexpr size_t kMaxGuesses = 1 << 16;
    if (is_done_ || (!is_certain && typos_.size() >= kMaxGuesses)) return;
    typos_.push_back({offset, name, advice, is_certain});
    is_done_ = is_certain;
  }

  void StartLine() {
    const size_t start = at_;
    while (At(at_) == ' ') ++at_;
    const size_t indent = at_ - start;
    if (block_indent_ && (indent > *block_indent_ || At(at_) == '\n')) {
      at_ = LineEnd();
      return;
    }
    block_indent_.reset();
    indent_ = indent;
    is_in_value_ = false;
    const char first = At(text_.find_first_not_of(" \t", at_));
    if (At(at_) == '\t' && first != '\n' && first != '#' && flow_depth_ == 0)
      Note(at_, "a tab", "indent with spaces", false);
  }

  void Step() {
    const char c = text_[at_];
    if (c == '\n') {
      ++at_;
      StartLine();
    } else if (c == '#' && (at_ == 0 || IsBlankAt(at_ - 1))) {
      at_ = LineEnd();
    } else if (IsBlankAt(at_)) {
      is_word_ = false;
      ++at_;
    } else if ((c == ':' || (c == '-' && !is_in_value_)) && IsBlankAt(at_ + 1)) {
      is_in_value_ = false;
      ++at_;
    } else if (IsFlowMarkAt(at_) || (!is_in_value_ && (c == '[' || c == '{'))) {
      flow_depth_ += c == ',' ? 0 : c == '[' || c == '{' ? 1 : -1;
      is_in_value_ = false;
      ++at_;
    } else if (!is_in_value_ && (c == '"' || c == '\'')) {
      ReadQuoted(c);
    } else if (!is_in_value_ && (c == '|' || c == '>') && flow_depth_ == 0) {
      block_indent_ = indent_;
      at_ = LineEnd();
    } else {
      ReadUnquoted();
    }
  }

  void SkipCharacter() {
    const bool is_long = !absl::ascii_isascii(At(at_++));
    while (is_long && ContinuesCharacter(At(at_))) ++at_;
  }

  void ReadUnquoted() {
    const bool is_first = !is_in_value_;
    if (is_first) is_word_ = true;
    is_in_value_ = true;
    if (const LookAlike* const odd = LookAlikeAt(text_.substr(at_))) NoteLookAlike(*odd, is_first);
    const char c = text_[at_];
    if (is_first && c == '`')
      Note(at_, "a backtick", "delete the Markdown fence, or type quotes", false);
    is_word_ &= absl::ascii_isalnum(c) || c == '_' || c == '-' || c == '.';
    SkipCharacter();
  }

  void NoteLookAlike(const LookAlike& odd, bool is_first) {
    const size_t next = at_ + odd.bytes.size();
    // After a colon or a list's dash, and before a comment, YAML needs a real space.
    const bool is_at_edge = is_first || EndsValueAt(next) || At(next) == '#' ||
                            EndsValueAt(at_ - 1) ||
                            (At(at_ - 1) == '-' && (at_ == 1 || IsBlankAt(at_ - 2)));
    const bool ends_word = is_word_ && !is_first;
    switch (odd.kind) {
      case LookAlike::kSpace:
        return Note(at_, odd.name, "type a plain space, or put the value in quotes", is_at_edge);
      case LookAlike::kInvisible:
        return Note(at_, odd.name, "delete it, or put the value in quotes", is_at_edge || is_word_);
      case LookAlike::kQuote:
        return Note(at_, odd.name, "type straight quotes", is_first && IsClosedByQuote(next));
      case LookAlike::kColon:
        return Note(at_, odd.name, "type a plain colon and a space, or put the value in quotes",
                    ends_word && IsKeyPlace());
      case LookAlike::kComma:
        return Note(at_, odd.name, "type a plain comma, or put the value in quotes",
                    ends_word && flow_depth_ > 0 && absl::ascii_isascii(At(next)));
      case LookAlike::kDash:
        return Note(at_, odd.name, "type a hyphen, or put the value in quotes",
                    is_first && (IsBlankAt(next) || absl::ascii_isdigit(At(next))));
    }
  }

  // Whether the word that ends here starts as our keys do, and is not itself the value of a key.
  bool IsKeyPlace() const {
    const size_t start = text_.find_last_of(" \t\n,[{", at_) + 1;
    const size_t before =
        start == 0 ? std::string_view::npos : text_.find_last_not_of(" \t", start - 1);
    return absl::ascii_islower(At(start)) && At(before) != ':';
  }

  // Whether a quote ends the value that goes on at `from`, as it does not in a name that only
  // starts with a quotation.
  bool IsClosedByQuote(size_t from) const {
    constexpr size_t kLongestPath = 4096;
    for (size_t i = from; At(i) != '\n' && i < from + kLongestPath; ++i) {
      const LookAlike* const odd = LookAlikeAt(text_.substr(i));
      const bool is_curly = odd != nullptr && odd->kind == LookAlike::kQuote;
      if (!is_curly && At(i) != '"' && At(i) != '\'') continue;
      const size_t next = text_.find_first_not_of(' ', i + (is_curly ? odd->bytes.size() : 1));
      if (At(next) == '#' || EndsValueAt(next)) return true;
    }
    return false;
  }

  void ReadQuoted(char quote) {
    const size_t start = ++at_;
    // As in C:\ or .\ at its start.
    const bool is_windows_path =
        (absl::ascii_isalpha(At(start)) && At(start + 1) == ':' && At(start + 2) == '\\') ||
        text_.substr(start).starts_with(".\\") || text_.substr(start).starts_with("..\\");
    for (; at_ < text_.size() && text_[at_] != quote; SkipCharacter()) {
      if (quote == '"' && text_[at_] == '\\') {
        const bool is_escape =
            std::string_view("\\\"/ \n0abtnvfre").find(At(++at_)) != std::string_view::npos;
        if (is_windows_path ? At(at_) != '\\' : !is_escape) {
          Note(at_ - 1, "a backslash, which starts an escape between double quotes",
               "use forward slashes or single quotes", is_windows_path);
        }
      } else if (const LookAlike* const odd = LookAlikeAt(text_.substr(at_));
                 odd != nullptr && odd->kind == LookAlike::kQuote &&
                 EndsValueAt(at_ + odd->bytes.size())) {
        Note(at_, odd->name, "type straight quotes", false);
      }
    }
    ++at_;
  }

  const std::string_view text_;
  size_t at_ = 0;
  size_t indent_ = 0;
  int flow_depth_ = 0;  // The brackets and braces that are open.
  // It is set within a block scalar, whose lines are indented further than this.
  std::optional<size_t> block_indent_;
  bool is_in_value_ = false;  // Whether an unquoted key or value has begun.
  bool is_word_ = false;      // Whether that is one word of ASCII so far.
  bool is_done_ = false;
  std::vector<YamlTypo> typos_;
};

}  // namespace internal

// `text` is UTF-8 without a byte order mark, and its lines end in LF.
inline std::vector<YamlTypo> FindYamlTypos(std::string_view text) {
  return internal::TypoScanner(text).Scan();
}

}  // namespace feedline
