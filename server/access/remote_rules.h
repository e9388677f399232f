// Who may use the TCP port, and what protects it. docs/security.md has the reasoning.
#pragma once

#include <grpcpp/security/auth_context.h>
#include <grpcpp/security/server_credentials.h>

#include <map>
#include <memory>
#include <string>

#include "common/host_port.h"
#include "core/storage/local_storage.h"

namespace feedline::engine {

// These are paths, each of which may be empty.
struct RemoteFiles {
  std::string tls_cert;
  std::string tls_key;
  std::string client_ca;
  std::string tokens;
};

// Immutable and thread-safe.
class RemoteRules {
 public:
  using Metadata = std::multimap<grpc::string_ref, grpc::string_ref>;

  // Refuses to leave an address open that other machines can reach, or a secret that clients could
  // have the daemon read.
  static absl::StatusOr<RemoteRules> Load(const HostPort& address, const RemoteFiles& paths,
                                          const LocalStorage& files);

  std::shared_ptr<grpc::ServerCredentials> Credentials() const;
  // Whether clients must show a token or a certificate. If not, the gateway admits only the
  // daemon's owner.
  bool NeedsCredentials() const { return !names_.empty() || !client_ca_.empty(); }
  // Checks the caller's credentials and returns its user, which is "remote:" and the name of its
  // token or certificate.
  absl::StatusOr<std::string> Admit(const Metadata& metadata, const grpc::AuthContext* auth) const;

 private:
  absl::Status ParseTokens(const std::string& path, const std::string& text);

  std::string certificate_;
  std::string key_;
  std::string client_ca_;
  // Names are looked up by their token's SHA-256, so that timing tells nothing about a token.
  std::map<std::string, std::string> names_;
};

}  // namespace feedline::engine
