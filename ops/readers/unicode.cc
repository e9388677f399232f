#include "ops/readers/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

namespace feedline::engine {
namespace {

// utf8proc takes quadratic time to sort a run of combining marks. No real name is this long.
constexpr size_t kLongestNormalized = 4096;

bool IsAscii(std::string_view text) {
  return std::ranges::all_of(text, [](unsigned char c) { return c < 0x80; });
}

std::string Normalized(std::string_view text, utf8proc_option_t form) {
  if (text.size() > kLongestNormalized || IsAscii(text)) return std::string(text);
  utf8proc_uint8_t* result = nullptr;
  const utf8proc_ssize_t size = utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                                             std::ssize(text), &result, form);
  const std::unique_ptr<void, void (*)(void*)> owner(result, std::free);
  if (size < 0) return std::string(text);
  return {reinterpret_cast<const char*>(result), static_cast<size_t>(size)};
}

}  // namespace

std::string ToNfc(std::string_view text) {
  // Without UTF8PROC_STABLE, utf8proc composes letters that NFC leaves apart.
  // NOLINTNEXTLINE(clang-analyzer-optin.core.EnumCastOutOfRange): the options are bit flags.
  return Normalized(text, static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE));
}

bool HasTwoUnicodeForms(std::string_view text) {
  return !IsAscii(text) && ToNfc(text) != Normalized(text, UTF8PROC_DECOMPOSE);
}

}  // namespace feedline::engine
