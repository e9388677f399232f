#include "server/process/logging.h"

#include <grpc/support/log.h>
#include <grpcpp/version_info.h>
#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <nlohmann/json.hpp>

#include "common/text.h"

// Since 1.65, gRPC logs through Abseil.
#if GRPC_CPP_VERSION_MAJOR * 1000 + GRPC_CPP_VERSION_MINOR >= 1065
#define FEEDLINE_GRPC_LOGS_THROUGH_ABSEIL 1
#include <absl/log/globals.h>
#include <absl/log/initialize.h>
#include <absl/log/log_sink_registry.h>
#endif

namespace feedline::engine {
namespace {

class Message final : public spdlog::custom_flag_formatter {
 public:
  explicit Message(bool as_json) : as_json_(as_json) {}

  void format(const spdlog::details::log_msg& record, const std::tm& /*time*/,
              spdlog::memory_buf_t& line) override {
    using Json = nlohmann::json;
    const std::string_view text(record.payload.data(), record.payload.size());
    line.append(as_json_ ? Json(text).dump(-1, ' ', true, Json::error_handler_t::replace)
                         : Printable(text));
  }

  std::unique_ptr<custom_flag_formatter> clone() const override {
    return std::make_unique<Message>(as_json_);
  }

 private:
  const bool as_json_;
};

// gRPC's errors are mostly a peer's fault, so they are only warnings here.
void LogForGrpc(spdlog::logger& logger, bool is_error, std::string_view text) {
  logger.log(is_error ? spdlog::level::warn : spdlog::level::info, "gRPC: {}", text);
}

#ifdef FEEDLINE_GRPC_LOGS_THROUGH_ABSEIL
void ForwardGrpcLog(spdlog::logger& logger) {
  static spdlog::logger& target = logger;
  struct Sink final : absl::LogSink {
    void Send(const absl::LogEntry& entry) override {
      LogForGrpc(target, entry.log_severity() >= absl::LogSeverity::kError, entry.text_message());
    }
  };
  absl::InitializeLog();
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kError);  // GRPC_VERBOSITY overrides this.
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kInfinity);
  absl::AddLogSink(new Sink());
}
#else
void ForwardGrpcLog(spdlog::logger& logger) {
  static spdlog::logger& target = logger;
  gpr_set_log_function([](gpr_log_func_args* record) {
    LogForGrpc(target, record->severity == GPR_LOG_SEVERITY_ERROR, record->message);
  });
}
#endif

}  // namespace

void StartLogging(const std::string& level, bool as_json) {
  // The logger is never destroyed, since gRPC's threads may log as the process exits.
  static const auto& logger = *new auto(spdlog::stderr_color_mt("feedlined"));
  auto formatter = std::make_unique<spdlog::pattern_formatter>();
  formatter->add_flag<Message>('*', as_json)
      .set_pattern(as_json ? R"({"time":"%Y-%m-%dT%H:%M:%S.%e%z","level":"%l","message":%*})"
                           : "[%Y-%m-%d %H:%M:%S.%e] [%n] [%^%l%$] %*");
  logger->set_formatter(std::move(formatter));
  logger->set_level(spdlog::level::from_str(level));
  spdlog::set_default_logger(logger);
  ForwardGrpcLog(*logger);
}

}  // namespace feedline::engine
