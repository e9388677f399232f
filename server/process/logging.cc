#include "server/process/logging.h"

#include <grpc/support/log.h>
#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <nlohmann/json.hpp>

#include "common/text.h"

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
  gpr_set_log_function([](gpr_log_func_args* record) {
    const bool is_error = record->severity == GPR_LOG_SEVERITY_ERROR;
    logger->log(is_error ? spdlog::level::warn : spdlog::level::info, "gRPC: {}", record->message);
  });
}

}  // namespace feedline::engine
