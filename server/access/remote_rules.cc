#include "server/access/remote_rules.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_split.h>
#include <grpc/grpc_security_constants.h>
#include <grpcpp/security/auth_metadata_processor.h>
#include <openssl/sha.h>

#include <algorithm>

#include "core/storage/text_file.h"

namespace feedline::engine {
namespace {

constexpr size_t kShortestToken = 16;

std::string Sha256(absl::string_view text) {
  std::string digest(SHA256_DIGEST_LENGTH, 0);
  SHA256(reinterpret_cast<const uint8_t*>(text.data()), text.size(),
         reinterpret_cast<uint8_t*>(digest.data()));
  return digest;
}

// Returns the remote user's name in ASCII, so that it can go into any message, label or table.
std::string UserNamed(const std::string& name) { return "remote:" + absl::CHexEscape(name); }

absl::StatusOr<std::string> ReadSetting(const char* flag, const std::string& path, bool is_secret,
                                        const LocalStorage& files) {
  if (path.empty()) return "";
  const std::string setting = absl::StrCat(flag, " ", Quote(path));
  absl::StatusOr<std::string> text = ReadText(LocalStorage(), path);
  FEEDLINE_RETURN_IF_ERROR(WithContext(text.status(), flag));
  if (is_secret && files.Allows(files.RealPath(path)))
    return Invalid(setting, " is beneath a --data-root, where any client could read it");
  if (text->empty()) return Invalid(setting, " is empty");
  return text;
}

// Refuses unknown callers on the basis of their headers, before gRPC reads what they have sent.
class AuthProcessor final : public grpc::AuthMetadataProcessor {
 public:
  explicit AuthProcessor(const RemoteRules& rules) : rules_(rules) {}

  bool IsBlocking() const override { return false; }
  grpc::Status Process(const InputMetadata& metadata, grpc::AuthContext* auth,
                       OutputMetadata* /*consumed*/, OutputMetadata* /*response*/) override {
    const absl::Status status = rules_.Admit(metadata, auth).status();
    if (status.ok()) return grpc::Status::OK;
    return {grpc::StatusCode::UNAUTHENTICATED, std::string(status.message())};
  }

 private:
  const RemoteRules& rules_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<RemoteRules>> RemoteRules::Load(const HostPort& address,
                                                               const RemoteFiles& paths,
                                                               const LocalStorage& files) {
  if (paths.tls_cert.empty() != paths.tls_key.empty())
    return Invalid("--tls-cert and --tls-key need each other");
  if (paths.tls_cert.empty() && !paths.client_ca.empty())
    return Invalid("--client-ca needs --tls-cert and --tls-key");
  if (!address.IsLoopback() &&
      (paths.tls_cert.empty() || (paths.tokens.empty() && paths.client_ca.empty()))) {
    return Invalid("other machines can reach ", address.ToString(),
                   ", so it needs TLS (--tls-cert and --tls-key), and --token-file or --client-ca");
  }
  if (files.roots().empty()) {
    return Invalid("--listen HOST:PORT needs --data-root, since others than the owner can connect");
  }
  std::unique_ptr<RemoteRules> rules(new RemoteRules(paths, files));
  FEEDLINE_ASSIGN(TlsFiles tls, rules->ReadTls());
  if (!paths.tls_cert.empty()) FEEDLINE_RETURN_IF_ERROR(tls.Check());
  rules->tls_.StartWith(std::move(tls));
  FEEDLINE_ASSIGN(std::string tokens, rules->ReadTokens());
  if (!paths.tokens.empty()) FEEDLINE_RETURN_IF_ERROR(rules->TakeTokens(tokens));
  rules->tokens_.StartWith(std::move(tokens));
  return rules;
}

bool RemoteRules::Reload() {
  tokens_.Update(ReadTokens(), [&](const std::string& text) { return TakeTokens(text); });
  return tls_.Update(ReadTls(), [&](const TlsFiles& renewed) {
    FEEDLINE_RETURN_IF_ERROR(renewed.Check());
    return renewed.certificate == tls_.in_use().certificate ? absl::OkStatus()
                                                            : renewed.CheckDates();
  });
}

absl::StatusOr<TlsFiles> RemoteRules::ReadTls() const {
  TlsFiles tls;
  FEEDLINE_ASSIGN(tls.certificate, ReadSetting("--tls-cert", paths_.tls_cert, false, files_));
  FEEDLINE_ASSIGN(tls.key, ReadSetting("--tls-key", paths_.tls_key, true, files_));
  FEEDLINE_ASSIGN(tls.client_ca, ReadSetting("--client-ca", paths_.client_ca, false, files_));
  return tls;
}

absl::StatusOr<std::string> RemoteRules::ReadTokens() const {
  return ReadSetting("--token-file", paths_.tokens, true, files_);
}

absl::Status RemoteRules::TakeTokens(const std::string& text) {
  std::map<std::string, std::string> names;
  FEEDLINE_RETURN_IF_ERROR(ForEachLine(text, paths_.tokens, [&](absl::string_view line) {
    if (line.front() == '#') return absl::OkStatus();
    const std::vector<std::string> words =
        absl::StrSplit(line, absl::ByAnyChar(" \t"), absl::SkipEmpty());
    if (words.size() > 2) return Invalid("expected a token, or a name and a token");
    const std::string& token = words.back();
    if (token.size() < kShortestToken || !std::ranges::all_of(token, absl::ascii_isgraph)) {
      return Invalid("a token has at least ", kShortestToken,
                     " printable ASCII characters; `openssl rand -hex 16` makes one");
    }
    const bool is_new = names.emplace(Sha256(token), words.size() == 2 ? words[0] : "token").second;
    return is_new ? absl::OkStatus() : Invalid("this token is on an earlier line too");
  }));
  if (names.empty()) return Invalid("--token-file ", Quote(paths_.tokens), " has no token");
  const MutexLock lock(mutex_);
  names_ = std::move(names);
  return absl::OkStatus();
}

std::shared_ptr<grpc::ServerCredentials> RemoteRules::Credentials() const {
  const TlsFiles& tls = tls_.in_use();
  if (tls.certificate.empty()) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options(tls.client_ca.empty()
                                                ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                                                : GRPC_SSL_REQUEST_CLIENT_CERTIFICATE_AND_VERIFY);
  options.pem_root_certs = tls.client_ca;
  options.pem_key_cert_pairs = {{tls.key, tls.certificate}};
  std::shared_ptr<grpc::ServerCredentials> credentials = grpc::SslServerCredentials(options);
  credentials->SetAuthMetadataProcessor(std::make_shared<AuthProcessor>(*this));
  return credentials;
}

absl::StatusOr<std::string> RemoteRules::Admit(const Metadata& metadata,
                                               const grpc::AuthContext* auth) const {
  if (!NeedsCredentials()) return "remote:loopback";
  if (!paths_.client_ca.empty() && auth != nullptr) {
    for (const char* property : {GRPC_X509_CN_PROPERTY_NAME, GRPC_X509_SAN_PROPERTY_NAME}) {
      const std::vector<grpc::string_ref> names = auth->FindPropertyValues(property);
      if (!names.empty()) return UserNamed({names[0].begin(), names[0].end()});
    }
  }
  if (paths_.tokens.empty()) {
    return absl::UnauthenticatedError(
        "it needs a certificate with a name; set FEEDLINE_CLIENT_CERT and FEEDLINE_CLIENT_KEY");
  }
  const auto header = metadata.find("authorization");
  if (header == metadata.end())
    return absl::UnauthenticatedError("it needs a token; set FEEDLINE_TOKEN");
  absl::string_view token(header->second.data(), header->second.size());
  const MutexLock lock(mutex_);
  const auto name =
      absl::ConsumePrefix(&token, "Bearer ") ? names_.find(Sha256(token)) : names_.end();
  if (name == names_.end())
    return absl::UnauthenticatedError("the token is not in its --token-file");
  return UserNamed(name->second);
}

}  // namespace feedline::engine
