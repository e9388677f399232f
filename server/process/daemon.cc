#include "server/process/daemon.h"

#include <absl/time/clock.h>
#include <google/protobuf/stubs/common.h>
#include <google/protobuf/util/json_util.h>
#include <grpc/grpc.h>
#include <spdlog/spdlog.h>

#include "common/protocol.h"
#include "ops/simd.h"
#include "server/compile/convert.h"
#include "server/monitoring/metrics.h"
#include "server/rpc/gateways.h"
#include "server/rpc/port_gateways.h"

namespace feedline::engine {
namespace {

struct Rules {
  LocalStorage files;
  LocalRules local;
  std::unique_ptr<RemoteRules> remote;
};

absl::StatusOr<Rules> LoadRules(const DaemonOptions& options) {
  Rules rules;
  FEEDLINE_ASSIGN(rules.files, LocalStorage::Beneath(options.data_roots));
  FEEDLINE_ASSIGN(rules.local, LocalRules::Allowing(options.allowed_users, options.allowed_groups));
  if (rules.local.is_shared() && options.data_roots.empty()) {
    return Invalid(
        "--allow-user and --allow-group need --data-root, or those users could read every file "
        "that the daemon can");
  }
  const RemoteFiles secrets{options.tls_cert, options.tls_key, options.client_ca,
                            options.token_file};
  if (options.port) {
    FEEDLINE_ASSIGN(rules.remote, RemoteRules::Load(*options.port, secrets, rules.files));
  }
  // Through /proc/self, one user could read the daemon's memory, and so the batches of all.
  for (const std::string& root : rules.files.roots()) {
    if ((rules.local.is_shared() || rules.remote) && (root == "/" || root.starts_with("/proc/")))
      return Invalid("--data-root ", Quote(root), " would let other users read /proc; name less");
  }
  return rules;
}

class GrpcDaemon final : public Daemon {
 public:
  GrpcDaemon(DaemonOptions options, Rules rules)
      : options_(std::move(options)),
        rules_(std::move(rules)),
        state_(options_, rules_.files, rules_.local),
        local_(state_, rules_.local) {}

  ~GrpcDaemon() override { state_.side().StopAccepting(); }

  absl::Status Listen() {
    if (options_.port && rules_.remote) {
      FEEDLINE_ASSIGN(remote_, PortGateways::Listen(state_, *options_.port, *rules_.remote));
      spdlog::info("listening on {}", options_.port->ToString());
    }
    if (options_.metrics) {
      FEEDLINE_ASSIGN(metrics_, ServeMetrics(state_, *options_.metrics));
      spdlog::info("metrics are at http://{}/metrics", options_.metrics->ToString());
    }
    return options_.socket_path.empty() ? absl::OkStatus() : ListenLocally();
  }

  absl::Status ListenLocally() override {
    FEEDLINE_RETURN_IF_ERROR(local_.Listen(options_.socket_path));
    spdlog::info("listening on unix:{}", options_.socket_path);
    // The side socket comes last, because clients take it as the sign that the daemon is ready.
    return state_.side().Listen(SideSocketPath(options_.socket_path));
  }

  bool RetireIfIdle(absl::Duration duration) override {
    if (state_.HasStreamsOrNames()) last_busy_ = absl::Now();
    return absl::Now() - last_busy_ >= duration && state_.side().StopAcceptingIfIdle(duration);
  }

  std::string Summary() override {
    const v1::GetStatusResponse status = state_.Describe(Owner());
    return absl::StrCat(status.streams_size(), " clients of ", status.pipelines_size(),
                        " pipelines, ", FormatBytes(status.memory_used()), " in use");
  }

  void Drain(absl::Duration timeout) override {
    local_.ReportNotServing();
    if (remote_ != nullptr) remote_->ReportNotServing();
    state_.Dismiss(Drained(), timeout);
  }

  void DismissClients(const absl::Status& reason) override {
    state_.Dismiss(reason, absl::ZeroDuration());
  }

 private:
  DaemonOptions options_;
  const Rules rules_;
  DaemonState state_;
  LocalGateways local_;
  std::unique_ptr<PortGateways> remote_;
  std::shared_ptr<void> metrics_;
  absl::Time last_busy_ = absl::Now();
};

}  // namespace

absl::Status Daemon::Check(const DaemonOptions& options) { return LoadRules(options).status(); }

absl::StatusOr<std::unique_ptr<Daemon>> Daemon::Start(const DaemonOptions& options) {
  FEEDLINE_ASSIGN(Rules rules, LoadRules(options));
  // This is never undone, because shutting gRPC down waits up to 10 seconds for a poller that a
  // long write left.
  grpc_init();
  spdlog::info("feedlined {} has {} threads ({}) and {}", FEEDLINE_VERSION, options.threads,
               SimdTargetName(), FormatBytes(options.memory_limit));
  auto daemon = std::make_unique<GrpcDaemon>(options, std::move(rules));
  FEEDLINE_RETURN_IF_ERROR(daemon->Listen());
  return daemon;
}

std::string SchemasAsJson() {
  google::protobuf::util::JsonPrintOptions options;
#if GOOGLE_PROTOBUF_VERSION >= 5026000
  options.always_print_fields_with_no_presence = true;
#else
  options.always_print_primitive_fields = true;
#endif
  options.preserve_proto_field_names = true;
  std::string json;
  std::ignore = google::protobuf::util::MessageToJsonString(DescribeOperators(), &json, options);
  return json;
}

}  // namespace feedline::engine
