#include "server/access/tls_files.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/match.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>

#include <memory>
#include <vector>

namespace feedline::engine {
namespace {

template <typename Object>
using OpenSslPointer = std::unique_ptr<Object, void (*)(Object*)>;
using Certificates = std::vector<OpenSslPointer<X509>>;

OpenSslPointer<BIO> PemSource(const std::string& text) {
  return {BIO_new_mem_buf(text.c_str(), -1), BIO_free_all};
}

// OpenSSL would prompt for the password of an encrypted key if it had no such callback.
int NoPassword(char* /*into*/, int /*size*/, int /*is_writing*/, void* /*context*/) { return 0; }

absl::StatusOr<Certificates> ParseCertificates(const char* flag, const std::string& text) {
  const OpenSslPointer<BIO> source = PemSource(text);
  Certificates all;
  while (X509* const next = PEM_read_bio_X509(source.get(), nullptr, NoPassword, nullptr))
    all.emplace_back(next, X509_free);
  if (all.empty()) return Invalid(flag, " holds no certificate in PEM");
  // Reading ends for this reason only if it has not met a block that is cut short or damaged.
  const bool is_at_end = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
  // A block that is cut within its first line looks like a comment to OpenSSL.
  const absl::string_view last_line = absl::string_view(text).substr(text.rfind('\n') + 1);
  if (!is_at_end || (absl::StartsWith(last_line, "-") && !absl::StartsWith(last_line, "-----END")))
    return Invalid(flag, " is damaged or cut short after certificate ", all.size());
  return all;
}

}  // namespace

absl::Status TlsFiles::Check() const {
  const absl::Cleanup forget_errors = [] { ERR_clear_error(); };
  FEEDLINE_ASSIGN(const Certificates chain, ParseCertificates("--tls-cert", certificate));
  const OpenSslPointer<EVP_PKEY> secret(
      PEM_read_bio_PrivateKey(PemSource(key).get(), nullptr, NoPassword, nullptr), EVP_PKEY_free);
  if (secret == nullptr)
    return Invalid("--tls-key holds no private key in PEM, without a password");
  if (X509_check_private_key(chain[0].get(), secret.get()) != 1)
    return Invalid("--tls-key is not the key of the first certificate in --tls-cert");

  // The system's policy may forbid a certificate, as for a short key.
  const OpenSslPointer<SSL_CTX> context(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  bool is_usable = context != nullptr &&
                   SSL_CTX_use_certificate(context.get(), chain[0].get()) == 1 &&
                   SSL_CTX_use_PrivateKey(context.get(), secret.get()) == 1;
  for (size_t i = 1; is_usable && i < chain.size(); ++i)
    is_usable = SSL_CTX_add1_chain_cert(context.get(), chain[i].get()) == 1;
  if (!is_usable) {
    const char* const reason = ERR_reason_error_string(ERR_peek_last_error());
    return Invalid("OpenSSL refuses --tls-cert: ", reason != nullptr ? reason : "no reason given");
  }
  return client_ca.empty() ? absl::OkStatus()
                           : ParseCertificates("--client-ca", client_ca).status();
}

absl::Status TlsFiles::CheckDates() const {
  const absl::Cleanup forget_errors = [] { ERR_clear_error(); };
  FEEDLINE_ASSIGN(const Certificates chain, ParseCertificates("--tls-cert", certificate));
  if (X509_cmp_current_time(X509_get0_notBefore(chain[0].get())) > 0)
    return Invalid("--tls-cert is not yet valid");
  if (X509_cmp_current_time(X509_get0_notAfter(chain[0].get())) < 0)
    return Invalid("--tls-cert has expired");
  return absl::OkStatus();
}

}  // namespace feedline::engine
