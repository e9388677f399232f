// feedline ops and feedline status.
#include <absl/strings/ascii.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <iostream>
#include <nlohmann/json.hpp>

#include "client/cli/commands.h"
#include "client/cpp/src/connection.h"

namespace feedline::cli {
namespace {

using Json = nlohmann::ordered_json;

std::string Devices(const v1::OperatorSchema& op) {
  return absl::StrJoin(op.devices(), ", ", [](std::string* out, int device) {
    *out += absl::AsciiStrToLower(v1::Device_Name(device).substr(std::strlen("DEVICE_")));
  });
}

void ShowOperator(const v1::OperatorSchema& op) {
  std::cout << absl::StrFormat("%s (%s)\n%s\n\n", op.name(), Devices(op), op.doc());
  std::vector<std::string> ignored;
  for (const v1::ArgumentSchema& arg : op.arguments()) {
    if (arg.ignored()) {
      ignored.push_back(arg.name());
      continue;
    }
    std::cout << "  " << arg.name() << ": " << (arg.is_list() ? "list of " : "")
              << (arg.choices().empty() ? arg.type() : absl::StrJoin(arg.choices(), " | "))
              << (arg.default_text().empty() ? "" : " = ") << arg.default_text()
              << (arg.required() ? ", required" : "") << (arg.per_sample() ? ", per sample" : "")
              << "\n      " << arg.doc() << '\n';
  }
  std::cout << "\nAccepted without effect: " << absl::StrJoin(ignored, ", ") << '\n';
}

// By hand, because protobuf's JSON writes 64-bit numbers as strings.
Json ToJson(const std::string& address, const v1::GetStatusResponse& status) {
  Json streams = Json::array();
  for (const v1::StreamStatus& stream : status.streams()) {
    streams.push_back({{"id", stream.id()},
                       {"client_pid", stream.client_pid()},
                       {"batch_size", stream.batch_size()},
                       {"batches", stream.batches()},
                       {"samples", stream.samples()},
                       {"failed_batches", stream.failed_batches()},
                       {"dataset_size", stream.cursor().dataset_size()},
                       {"epoch", stream.cursor().epoch()},
                       {"position", stream.cursor().position()}});
  }
  Json gpus = Json::array();
  for (const v1::GpuStatus& gpu : status.gpus()) {
    Json decoders = Json::array();
    for (const v1::GpuStatus::Decoder& decoder : gpu.decoders()) {
      decoders.push_back({{"name", decoder.name()},
                          {"usable", decoder.usable()},
                          {"detail", decoder.detail()},
                          {"images", decoder.images()}});
    }
    gpus.push_back({{"name", gpu.name()}, {"uuid", gpu.uuid()}, {"decoders", decoders}});
  }
  return {{"address", address},
          {"version", status.version()},
          {"pid", status.pid()},
          {"threads", status.threads()},
          {"simd", status.simd()},
          {"memory_limit", status.memory_limit()},
          {"memory_used", status.memory_used()},
          {"streams", streams},
          {"gpus", gpus}};
}

void Print(const std::string& address, const v1::GetStatusResponse& status) {
  std::cout << absl::StrFormat(
      "feedlined %s at %s\nprocess %d, %d threads (%s), %d of %d MiB in use, %d streams\n",
      status.version(), address, status.pid(), status.threads(), status.simd(),
      status.memory_used() >> 20, status.memory_limit() >> 20, status.streams_size());
  for (const v1::StreamStatus& stream : status.streams()) {
    std::cout << absl::StrFormat(
        "stream %d: process %d, epoch %d at %d of %d, %d batches of %d sent, %d failed\n",
        stream.id(), stream.client_pid(), stream.cursor().epoch(), stream.cursor().position(),
        stream.cursor().dataset_size(), stream.batches(), stream.batch_size(),
        stream.failed_batches());
  }
  for (const v1::GpuStatus& gpu : status.gpus()) {
    std::cout << gpu.name() << " (" << gpu.uuid() << ")\n";
    for (const v1::GpuStatus::Decoder& decoder : gpu.decoders()) {
      std::cout << "  " << decoder.name() << ": "
                << (decoder.usable() ? std::to_string(decoder.images()) + " images"
                                     : "dropped: " + decoder.detail())
                << '\n';
    }
  }
}

}  // namespace

void ShowOperators(const std::string& address, const std::string& name) {
  const auto response = internal::Connection(address).Call(&v1::Feedline::Stub::ListOperators);
  for (const v1::OperatorSchema& op : response.operators()) {
    if (op.name() == name) return ShowOperator(op);
    if (!name.empty()) continue;
    std::cout << absl::StrFormat(
        "%-27s %-11s %s\n", op.name(), Devices(op),
        op.doc().substr(0, std::min(op.doc().find(". "), op.doc().size() - 1) + 1));
  }
  if (!name.empty()) throw Error("no operator \"" + name + "\"; `feedline ops` lists them");
}

void ShowStatus(const std::string& address, bool as_json) {
  const internal::Connection connection(address);
  const auto status = connection.Call(&v1::Feedline::Stub::GetStatus);
  if (!as_json) return Print(connection.address(), status);
  std::cout
      << ToJson(connection.address(), status).dump(2, ' ', false, Json::error_handler_t::replace)
      << '\n';
}

}  // namespace feedline::cli
