#include "net/broker/tls.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>

#include "base/base64.h"

static const unsigned char HTTP2[] = "\x02h2", HTTP1[] = "\x08http/1.1",
			   BOTH[] = "\x02h2\x08http/1.1";
static const char PROXY_MARK[] = "proxy";

static int choose_protocol(SSL *session, const unsigned char **chosen, unsigned char *chosen_size,
			   const unsigned char *offered, unsigned offered_size, void *unused)
{
	(void)unused;
	const unsigned char *wanted = SSL_get_app_data(session);
	if (!memmem(offered, offered_size, wanted, wanted[0] + 1U))
		return SSL_TLSEXT_ERR_NOACK;
	*chosen = wanted + 1;
	*chosen_size = wanted[0];
	return SSL_TLSEXT_ERR_OK;
}

static SSL_CTX *new_context(const SSL_METHOD *method)
{
	SSL_CTX *context = SSL_CTX_new(method);
	if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION))
		return NULL;
	SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
	SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_RELEASE_BUFFERS |
					  SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
	SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
	SSL_CTX_set_num_tickets(context, 0);
	SSL_CTX_set_read_ahead(context, 1);
	return context;
}

static bool open_inward(struct tls *tls)
{
	if (!(tls->inward = new_context(TLS_server_method())))
		return false;
	SSL_CTX_set_alpn_select_cb(tls->inward, choose_protocol, NULL);
	return true;
}

/* One certificate that can't be read must not cost us those after it. */
static void load_trust(struct tls *tls)
{
	for (size_t i = 0; i < tls->trusted.count; i++) {
		AUTO_TEXT struct text bytes = { 0 };
		base64_decode(tls->trusted.items[i], strlen(tls->trusted.items[i]), &bytes);
		const unsigned char *der = (const unsigned char *)text_string(&bytes);
		X509 *certificate = d2i_X509(NULL, &der, (long)bytes.size);
		if (certificate)
			X509_STORE_add_cert(SSL_CTX_get_cert_store(tls->outward), certificate);
		X509_free(certificate);
	}
	ERR_clear_error();
}

static bool open_outward(struct tls *tls)
{
	if (!(tls->outward = new_context(TLS_client_method())))
		return false;
	SSL_CTX_set_verify(tls->outward, SSL_VERIFY_PEER, NULL);

	/* A company's bundle often holds an intermediate authority and no root. */
	X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(tls->outward), X509_V_FLAG_PARTIAL_CHAIN);
	load_trust(tls);
	return true;
}

static bool expect_host(SSL *session, const struct host *host)
{
	X509_VERIFY_PARAM *checks = SSL_get0_param(session);
	if (host->is_address)
		return X509_VERIFY_PARAM_set1_ip_asc(checks, host->name);
	X509_VERIFY_PARAM_set_hostflags(checks, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
	return X509_VERIFY_PARAM_set1_host(checks, host->name, 0) &&
	       SSL_set_tlsext_host_name(session, host->name);
}

SSL *tls_toward_host(struct tls *tls, const struct host *host, const struct hello *hello)
{
	if (tls->trusted.count == 0 || (!tls->outward && !open_outward(tls)))
		return NULL;
	const unsigned char *offer = HTTP1;
	if (hello->offers_http2)
		offer = hello->offers_http1 ? BOTH : HTTP2;
	SSL *session = SSL_new(tls->outward);
	if (!session || !expect_host(session, host) ||
	    SSL_set_alpn_protos(session, offer, (unsigned)strlen((const char *)offer)) != 0) {
		SSL_free(session);
		return NULL;
	}
	SSL_set_connect_state(session);
	return session;
}

SSL *tls_toward_proxy(struct tls *tls, const struct host *host)
{
	SSL *session = tls_toward_host(tls, host, &(struct hello){ 0 });
	if (!session || !SSL_set_app_data(session, PROXY_MARK)) {
		SSL_free(session);
		return NULL;
	}

	/* Many proxies end a tunnel by just closing it, as they would without TLS. */
	SSL_set_options(session, SSL_OP_IGNORE_UNEXPECTED_EOF);
	return session;
}

bool tls_is_toward_proxy(const SSL *session)
{
	return session && SSL_get_app_data(session) == PROXY_MARK;
}

bool tls_nest(SSL *session, SSL *tunnel)
{
	BIO *inside = session ? BIO_new(BIO_f_ssl()) : NULL;
	if (!inside) {
		SSL_free(tunnel);
		return false;
	}
	BIO_set_ssl(inside, tunnel, BIO_CLOSE);
	SSL_set_bio(session, inside, inside);
	return true;
}

SSL *tls_toward_command(struct tls *tls, const struct host *host, bool speaks_http2)
{
	X509 *certificate = authority_issue(&tls->authority, host);
	SSL *session =
		certificate && (tls->inward || open_inward(tls)) ? SSL_new(tls->inward) : NULL;
	if (!session || !SSL_set_app_data(session, speaks_http2 ? HTTP2 : HTTP1) ||
	    !SSL_use_cert_and_key(session, certificate, tls->authority.leaf_key, NULL, 1)) {
		SSL_free(session);
		return NULL;
	}
	SSL_set_accept_state(session);
	return session;
}

bool tls_speaks_http2(const SSL *session)
{
	const unsigned char *name;
	unsigned size;
	SSL_get0_alpn_selected(session, &name, &size);
	return size == HTTP2[0] && memcmp(name, HTTP2 + 1, size) == 0;
}

const char *tls_problem(const SSL *session)
{
	long verdict = session ? SSL_get_verify_result(session) : X509_V_OK;
	const char *reason = ERR_reason_error_string(ERR_peek_error());
	ERR_clear_error();
	if (verdict != X509_V_OK)
		return X509_verify_cert_error_string(verdict);
	return reason ? reason : "the connection was closed";
}
