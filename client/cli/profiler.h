// feedline run --profile and --trace.
#pragma once

#include <fstream>
#include <string>

#include "client/cpp/src/transport/connection.h"

namespace feedline::cli {

// Has the daemon record this process's pipeline, which must be built.
class Profiler {
 public:
  // With a `trace_path`, each span is kept.
  Profiler(const std::string& address, std::string trace_path);

  // Prints the table, and writes the trace.
  void Finish();

 private:
  v1::ProfileResponse Receive();

  const std::string trace_path_;
  std::ofstream trace_;
  const internal::Connection connection_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientReaderWriter<v1::ProfileRequest, v1::ProfileResponse>> call_;
};

}  // namespace feedline::cli
