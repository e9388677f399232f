// feedline ls and feedline stop.
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <iostream>
#include <nlohmann/json.hpp>

#include "client/cli/commands.h"
#include "client/cpp/src/transport/connection.h"

namespace feedline::cli {
namespace {

using Json = nlohmann::ordered_json;

int64_t Samples(const v1::NamedPipeline& named) {
  return named.info().readers().empty() ? 0 : named.info().readers(0).size();
}

}  // namespace

void ListNamed(const std::string& address, bool as_json) {
  const auto list = internal::Connection(address).Call(&v1::Feedline::Stub::ListNamed).named();
  if (as_json) {
    Json all = Json::array();
    for (const v1::NamedPipeline& named : list) {
      all.push_back({{"name", named.name()},
                     {"samples", Samples(named)},
                     {"batch_size", named.batch_size()},
                     {"client_pids", named.client_pids()},
                     {"working_directory", named.working_directory()}});
    }
    std::cout << all.dump(2, ' ', false, Json::error_handler_t::replace) << '\n';
    return;
  }
  int width = 4;
  for (const v1::NamedPipeline& named : list)
    width = std::max(width, static_cast<int>(named.name().size()));
  std::cout << absl::StrFormat("%-*s %10s %6s  %s\n", width, "NAME", "SAMPLES", "BATCH", "CLIENTS");
  for (const v1::NamedPipeline& named : list) {
    std::cout << absl::StrFormat(
        "%-*s %10d %6d  %s\n", width, named.name(), Samples(named), named.batch_size(),
        named.client_pids().empty() ? "none"
                                    : "process " + absl::StrJoin(named.client_pids(), ", "));
  }
}

void StopNamed(const std::string& address, const std::string& name, bool end_clients) {
  v1::StopNamedRequest request;
  request.set_name(name);
  request.set_end_clients(end_clients);
  const int clients = internal::Connection(address)
                          .Call(&v1::Feedline::Stub::StopNamed, request)
                          .attached_clients();
  std::cout << "stopped " << name;
  if (clients > 0) {
    std::cout << (end_clients ? "; clients ended: "
                              : "; clients that carry on with their own copy: ")
              << clients;
  }
  std::cout << '\n';
}

}  // namespace feedline::cli
