#include "server/monitoring/http_request.h"

#include <absl/strings/match.h>
#include <absl/strings/str_split.h>

#include <string>
#include <vector>

namespace feedline::engine {

HttpRequest ParseHttpRequest(std::string_view received, std::string_view path) {
  if (received.size() > kMaxHttpRequestBytes) return HttpRequest::kTooLarge;
  const std::string request(received);
  if (!absl::StrContains(request, "\n\r\n") && !absl::StrContains(request, "\n\n"))
    return HttpRequest::kIncomplete;
  const std::vector<std::string> words = absl::StrSplit(request.substr(0, request.find('\n')), ' ');
  if (words.size() != 3 || !words[2].starts_with("HTTP/1.")) return HttpRequest::kMalformed;
  const std::string& method = words[0];
  const std::string& target = words[1];
  if (target.substr(0, target.find('?')) != path) return HttpRequest::kOtherPath;
  if (method == "GET") return HttpRequest::kGet;
  return method == "HEAD" ? HttpRequest::kHead : HttpRequest::kOtherMethod;
}

}  // namespace feedline::engine
