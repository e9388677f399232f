// feedline ops.
#include <absl/strings/ascii.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <iostream>

#include "client/cli/commands.h"
#include "client/cli/quote.h"
#include "client/cli/suggestions.h"
#include "client/cpp/src/transport/connection.h"

namespace feedline::cli {
namespace {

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

}  // namespace

void ShowOperators(const std::string& address, const std::string& name) {
  const auto response = internal::Connection(address).Call(&v1::Feedline::Stub::ListOperators);
  std::vector<std::string> names;
  for (const v1::OperatorSchema& op : response.operators()) {
    names.push_back(op.name());
    if (op.name() == name) return ShowOperator(op);
    if (!name.empty()) continue;
    std::cout << absl::StrFormat(
        "%-27s %-11s %s\n", op.name(), Devices(op),
        op.doc().substr(0, std::min(op.doc().find(". "), op.doc().size() - 1) + 1));
  }
  if (name.empty()) return;
  const std::string meant = NearestWord(name.starts_with("fn.") ? name.substr(3) : name, names);
  throw Error("no operator " + Quote(name) +
              (meant.empty() ? "; `feedline ops` lists them" : "; did you mean " + meant + "?"));
}

}  // namespace feedline::cli
