#include "server/monitoring/http_request.h"

#include <gtest/gtest.h>

#include <array>
#include <random>
#include <regex>
#include <string>

namespace feedline::engine {
namespace {

TEST(ParseHttpRequest, WaitsForTheEmptyLineButNotBeyondTheLimit) {
  const std::string request = "GET /metrics?a=b HTTP/1.1\r\nHost: x\r\n\r\n";
  for (size_t size = 0; size < request.size(); ++size)
    EXPECT_EQ(ParseHttpRequest(request.substr(0, size), "/metrics"), HttpRequest::kIncomplete);
  EXPECT_EQ(ParseHttpRequest(request, "/metrics"), HttpRequest::kGet);
  EXPECT_EQ(ParseHttpRequest(std::string(16384, 'x'), "/metrics"), HttpRequest::kIncomplete);
  EXPECT_EQ(ParseHttpRequest(std::string(16385, 'x'), "/metrics"), HttpRequest::kTooLarge);
}

TEST(ParseHttpRequest, ServesADamagedRequestOnlyIfItStillFitsTheGrammar) {
  const std::regex grammar(
      "(GET|HEAD) /metrics(\\?[^ \n]*)? HTTP/1\\.[^ \n]*\n([^\n]*\n)*\r?\n[\\s\\S]*");
  constexpr std::array kBytes = {' ', '\n', '\r', '?', '/', '\0', '\xFF', 'a'};
  int served = 0;
  for (unsigned seed = 0; seed < 2000; ++seed) {
    std::mt19937 random(seed);
    std::string request = seed % 2 == 0 ? "GET" : "HEAD";
    request += " /metrics?a=b HTTP/1.1\r\nHost: x\r\n\r\n";
    for (unsigned edit = 0; edit <= seed % 3; ++edit) {
      const size_t place = random() % request.size();
      const size_t removed = random() % 3;
      const size_t added = random() % 3;
      request.replace(place, removed, added, kBytes[random() % kBytes.size()]);
    }
    const HttpRequest kind = ParseHttpRequest(request, "/metrics");
    const bool is_served = kind == HttpRequest::kGet || kind == HttpRequest::kHead;
    EXPECT_EQ(is_served, std::regex_match(request, grammar)) << "seed " << seed;
    served += is_served ? 1 : 0;
  }
  EXPECT_GT(served, 100);
  EXPECT_LT(served, 1900);
}

}  // namespace
}  // namespace feedline::engine
