// Reads an HTTP request, as far as a server of one page needs to.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace feedline::engine {

constexpr size_t kMaxHttpRequestBytes = 16 << 10;

enum class HttpRequest : uint8_t {
  kIncomplete,
  kGet,
  kHead,
  kTooLarge,
  kMalformed,
  kOtherPath,
  kOtherMethod,
};

// Says what the bytes that a connection has `received` so far ask of the page at `path`.
HttpRequest ParseHttpRequest(std::string_view received, std::string_view path);

}  // namespace feedline::engine
