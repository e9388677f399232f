// The content of the port's TLS files, and the checks on it.
#pragma once

#include <string>

#include "core/base/status.h"

namespace feedline::engine {

// Each member is PEM text, and is empty if its flag was not given.
struct TlsFiles {
  bool operator==(const TlsFiles&) const = default;

  // Says what keeps the files from being used. gRPC would only fail every handshake.
  absl::Status Check() const;
  // Fails if the certificate has expired, or is not yet valid.
  absl::Status CheckDates() const;

  std::string certificate;
  std::string key;
  std::string client_ca;
};

}  // namespace feedline::engine
