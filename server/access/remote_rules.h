// Who may use the TCP port, and what protects it. docs/security.md has the reasoning.
#pragma once

#include <grpcpp/security/auth_context.h>
#include <grpcpp/security/server_credentials.h>

#include <map>
#include <memory>
#include <string>

#include "common/host_port.h"
#include "common/mutex.h"
#include "core/storage/local_storage.h"
#include "server/access/tls_files.h"
#include "server/access/watched_setting.h"

namespace feedline::engine {

// These are paths, each of which may be empty.
struct RemoteFiles {
  std::string tls_cert;
  std::string tls_key;
  std::string client_ca;
  std::string tokens;
};

// Any thread may check callers, while one thread at a time calls Reload and Credentials.
class RemoteRules {
 public:
  using Metadata = std::multimap<grpc::string_ref, grpc::string_ref>;

  // Refuses to leave an address open that other machines can reach, or a secret that clients could
  // have the daemon read.
  static absl::StatusOr<std::unique_ptr<RemoteRules>> Load(const HostPort& address,
                                                           const RemoteFiles& paths,
                                                           const LocalStorage& files);

  // Reads the files again, and takes those that have changed if they are sound. New tokens apply at
  // once. Returns whether the TLS files have changed, which only new Credentials reflect.
  bool Reload();
  // The result must not outlive these rules.
  std::shared_ptr<grpc::ServerCredentials> Credentials() const;

  // Whether clients must show a token or a certificate. If not, the gateway admits only the
  // daemon's owner.
  bool NeedsCredentials() const { return !paths_.tokens.empty() || !paths_.client_ca.empty(); }
  // Checks the caller's credentials and returns its user, which is "remote:" and the name of its
  // token or certificate.
  absl::StatusOr<std::string> Admit(const Metadata& metadata, const grpc::AuthContext* auth) const;

 private:
  RemoteRules(RemoteFiles paths, LocalStorage files)
      : paths_(std::move(paths)), files_(std::move(files)) {}

  absl::StatusOr<TlsFiles> ReadTls() const;
  absl::StatusOr<std::string> ReadTokens() const;
  absl::Status TakeTokens(const std::string& text);

  const RemoteFiles paths_;
  const LocalStorage files_;
  // These two are reloaded separately, so that a broken certificate keeps no token valid.
  WatchedSetting<TlsFiles> tls_{"TLS files"};
  WatchedSetting<std::string> tokens_{"tokens"};

  mutable Mutex mutex_;
  // Names are looked up by their token's SHA-256, so that timing tells nothing about a token.
  std::map<std::string, std::string> names_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace feedline::engine
