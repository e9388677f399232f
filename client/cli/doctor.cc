// feedline doctor.
#include <absl/strings/str_format.h>

#include <cstring>
#include <iostream>

#include "client/cli/commands.h"
#include "client/cpp/src/transport/connection.h"
#include "common/checks.h"
#include "common/protocol.h"
#include "common/text.h"

namespace feedline::cli {
namespace {

using v1::Finding;

// Asks the socket itself, since an error's words do not tell its causes apart.
std::string HowToReach(const std::string& address) {
  if (address.empty())
    return "mend what the reason names, or set FEEDLINE_ADDRESS to a running daemon";
  if (!internal::ParseHosts(address).empty()) {
    return "check the daemon's --listen and the firewall, and FEEDLINE_CA_FILE with FEEDLINE_TOKEN "
           "or FEEDLINE_CLIENT_CERT";
  }
  const std::optional<std::string> path = SocketPath(address);
  if (!path) return "correct --address or FEEDLINE_ADDRESS";
  const bool connects =
      ConnectUnix(SideSocketPath(*path), SOCK_SEQPACKET | SOCK_NONBLOCK).get() >= 0;
  if (connects || errno == EACCES) {
    return absl::StrFormat(
        "give the daemon --allow-user %d or one of your groups, and let that user enter the "
        "socket's folder; a new group counts from the next login",
        geteuid());
  }
  if (errno == ECONNREFUSED)
    return "the daemon that made the socket has died; see its log, and restart it";
  return "start `feedlined --listen " + address +
         "`, or its service; in a container, mount the socket's folder, not the socket";
}

Finding CheckRelease(const std::string& theirs) {
  const int order = strverscmp(theirs.c_str(), FEEDLINE_VERSION);
  if (order == 0) return NewFinding("release", Finding::FINE, theirs);
  return NewFinding("release", Finding::WARNING,
                    "the daemon is " + theirs + " and this program " FEEDLINE_VERSION,
                    order < 0 ? "upgrade the daemon, to have all operators and checks"
                              : "upgrade the clients, to have all operators");
}

class Report {
 public:
  explicit Report(bool needs_gpu) : needs_gpu_(needs_gpu) {}

  void Add(const char* side, const Finding& finding) {
    const Finding::Level level = finding.level();
    const bool fails = level == Finding::FAILURE || (level == Finding::NO_GPU && needs_gpu_);
    failures_ += fails ? 1 : 0;
    const char* const verdict = fails                      ? "FAILED"
                                : level == Finding::FINE   ? "ok"
                                : level == Finding::NO_GPU ? "no GPU"
                                                           : "warning";
    std::cout << absl::StrFormat("%-8s%s %s: %s\n", verdict, side, Printable(finding.subject()),
                                 Printable(finding.detail()));
    if (!finding.fix().empty()) std::cout << "        fix: " << Printable(finding.fix()) << '\n';
  }

  bool is_healthy() const { return failures_ == 0; }

 private:
  const bool needs_gpu_;
  int failures_ = 0;
};

void CheckDaemon(const std::string& address, const internal::Target* replica, Report& report) {
  try {
    const internal::Connection connection(address, replica);
    const auto status = connection.Call(&v1::Feedline::Stub::GetStatus);
    const std::string user = ", as user " + status.user();
    report.Add("daemon", NewFinding("socket", Finding::FINE, connection.address() + user));
    report.Add("daemon", CheckRelease(status.version()));
    const auto diagnosis = connection.Call(&v1::Feedline::Stub::Diagnose);
    for (const Finding& finding : diagnosis.findings()) report.Add("daemon", finding);
  } catch (const Error& error) {
    report.Add("daemon", NewFinding("socket", Finding::FAILURE, error.what(), HowToReach(address)));
  }
}

}  // namespace

bool Doctor(const std::string& address, bool needs_gpu) {
  Report report(needs_gpu);
  report.Add("client", CheckDriver());
  report.Add("client", CheckOpenFiles(256));
  const std::string given = internal::GivenAddress(address);
  const std::vector<HostPort> hosts = internal::ParseHosts(given);
  if (!internal::MayBeSeveral(hosts)) {
    CheckDaemon(given, nullptr, report);
    return report.is_healthy();
  }
  for (const HostPort& host : hosts) {
    try {
      for (const internal::Target& target : internal::Resolve({host}))
        CheckDaemon(given, &target, report);
    } catch (const Error& error) {
      report.Add("daemon",
                 NewFinding("name", Finding::FAILURE, error.what(), "check its spelling, and DNS"));
    }
  }
  return report.is_healthy();
}

}  // namespace feedline::cli
