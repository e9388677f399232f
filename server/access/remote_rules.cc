#include "server/access/remote_rules.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_split.h>
#include <grpc/grpc_security_constants.h>
#include <grpcpp/security/auth_metadata_processor.h>
#include <openssl/pem.h>
#include <openssl/sha.h>

#include <algorithm>
#include <filesystem>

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
  if (is_secret && files.Allows(std::filesystem::canonical(path)))
    return Invalid(setting, " is beneath a --data-root, where any client could read it");
  if (text->empty()) return Invalid(setting, " is empty");
  return text;
}

// Parses an object from PEM text, or returns null if the text does not hold one. An encrypted key
// is tried with an empty password, so that OpenSSL does not prompt for one.
template <typename Object, typename Read>
std::unique_ptr<Object, void (*)(Object*)> FromPem(const std::string& text, Read read,
                                                   void (*free)(Object*)) {
  const std::unique_ptr<BIO, decltype(&BIO_free)> source(BIO_new_mem_buf(text.c_str(), -1),
                                                         BIO_free);
  return {read(source.get(), nullptr, nullptr, std::string().data()), free};
}

// Checks the TLS files and says what is wrong with them. gRPC would only fail to listen.
absl::Status CheckPem(const std::string& certificate, const std::string& key,
                      const std::string& client_ca) {
  const auto own = FromPem(certificate, PEM_read_bio_X509, X509_free);
  if (own == nullptr) return Invalid("--tls-cert holds no certificate in PEM");
  const auto secret = FromPem(key, PEM_read_bio_PrivateKey, EVP_PKEY_free);
  if (secret == nullptr)
    return Invalid("--tls-key holds no private key in PEM, without a password");
  if (X509_check_private_key(own.get(), secret.get()) != 1)
    return Invalid("--tls-key is not the key of the first certificate in --tls-cert");
  if (!client_ca.empty() && FromPem(client_ca, PEM_read_bio_X509, X509_free) == nullptr)
    return Invalid("--client-ca holds no certificate in PEM");
  return absl::OkStatus();
}

// Refuses unknown callers on the basis of their headers, before gRPC reads what they have sent.
class AuthProcessor final : public grpc::AuthMetadataProcessor {
 public:
  explicit AuthProcessor(RemoteRules rules) : rules_(std::move(rules)) {}

  bool IsBlocking() const override { return false; }
  grpc::Status Process(const InputMetadata& metadata, grpc::AuthContext* auth,
                       OutputMetadata* /*consumed*/, OutputMetadata* /*response*/) override {
    const absl::Status status = rules_.Admit(metadata, auth).status();
    if (status.ok()) return grpc::Status::OK;
    return {grpc::StatusCode::UNAUTHENTICATED, std::string(status.message())};
  }

 private:
  const RemoteRules rules_;
};

}  // namespace

absl::StatusOr<RemoteRules> RemoteRules::Load(const HostPort& address, const RemoteFiles& paths,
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
  RemoteRules rules;
  FEEDLINE_ASSIGN(rules.certificate_, ReadSetting("--tls-cert", paths.tls_cert, false, files));
  FEEDLINE_ASSIGN(rules.key_, ReadSetting("--tls-key", paths.tls_key, true, files));
  FEEDLINE_ASSIGN(rules.client_ca_, ReadSetting("--client-ca", paths.client_ca, false, files));
  if (!paths.tls_cert.empty())
    FEEDLINE_RETURN_IF_ERROR(CheckPem(rules.certificate_, rules.key_, rules.client_ca_));
  FEEDLINE_ASSIGN(const std::string tokens, ReadSetting("--token-file", paths.tokens, true, files));
  if (!paths.tokens.empty()) FEEDLINE_RETURN_IF_ERROR(rules.ParseTokens(paths.tokens, tokens));
  return rules;
}

absl::Status RemoteRules::ParseTokens(const std::string& path, const std::string& text) {
  FEEDLINE_RETURN_IF_ERROR(ForEachLine(text, path, [&](absl::string_view line) {
    if (line.front() == '#') return absl::OkStatus();
    const std::vector<std::string> words =
        absl::StrSplit(line, absl::ByAnyChar(" \t"), absl::SkipEmpty());
    if (words.size() > 2) return Invalid("expected a token, or a name and a token");
    const std::string& token = words.back();
    if (token.size() < kShortestToken || !std::ranges::all_of(token, absl::ascii_isgraph)) {
      return Invalid("a token has at least ", kShortestToken,
                     " printable ASCII characters; `openssl rand -hex 16` makes one");
    }
    const bool is_new =
        names_.emplace(Sha256(token), words.size() == 2 ? words[0] : "token").second;
    return is_new ? absl::OkStatus() : Invalid("this token is on an earlier line too");
  }));
  return names_.empty() ? Invalid("--token-file ", Quote(path), " has no token") : absl::OkStatus();
}

std::shared_ptr<grpc::ServerCredentials> RemoteRules::Credentials() const {
  if (certificate_.empty()) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options(client_ca_.empty()
                                                ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                                                : GRPC_SSL_REQUEST_CLIENT_CERTIFICATE_AND_VERIFY);
  options.pem_root_certs = client_ca_;
  options.pem_key_cert_pairs = {{key_, certificate_}};
  std::shared_ptr<grpc::ServerCredentials> credentials = grpc::SslServerCredentials(options);
  credentials->SetAuthMetadataProcessor(std::make_shared<AuthProcessor>(*this));
  return credentials;
}

absl::StatusOr<std::string> RemoteRules::Admit(const Metadata& metadata,
                                               const grpc::AuthContext* auth) const {
  if (!NeedsCredentials()) return "remote:loopback";
  if (!client_ca_.empty() && auth != nullptr) {
    for (const char* property : {GRPC_X509_CN_PROPERTY_NAME, GRPC_X509_SAN_PROPERTY_NAME}) {
      const std::vector<grpc::string_ref> names = auth->FindPropertyValues(property);
      if (!names.empty()) return UserNamed({names[0].begin(), names[0].end()});
    }
  }
  if (names_.empty()) {
    return absl::UnauthenticatedError(
        "it needs a certificate with a name; set FEEDLINE_CLIENT_CERT and FEEDLINE_CLIENT_KEY");
  }
  const auto header = metadata.find("authorization");
  if (header == metadata.end())
    return absl::UnauthenticatedError("it needs a token; set FEEDLINE_TOKEN");
  absl::string_view token(header->second.data(), header->second.size());
  const auto name =
      absl::ConsumePrefix(&token, "Bearer ") ? names_.find(Sha256(token)) : names_.end();
  if (name == names_.end())
    return absl::UnauthenticatedError("the token is not in its --token-file");
  return UserNamed(name->second);
}

}  // namespace feedline::engine
