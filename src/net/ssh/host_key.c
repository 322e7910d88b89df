#include "net/ssh/host_key.h"

#include <fnmatch.h>
#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/param_build.h>

#define CERTIFICATE_SUFFIX "-cert-v01@openssh.com"
#define CERTIFICATE_FOR_HOST 2
#define RSA_BITS_MIN 1024

enum family {
	FAMILY_ED25519,
	FAMILY_ECDSA,
	FAMILY_RSA,
};

static const struct algorithm {
	const char *name, *key_type;
	enum family family;
	const char *digest, *curve;
} ALGORITHMS[] = {
	{ "ssh-ed25519", "ssh-ed25519", FAMILY_ED25519 },
	{ "ecdsa-sha2-nistp256", "ecdsa-sha2-nistp256", FAMILY_ECDSA, "SHA256", "P-256" },
	{ "ecdsa-sha2-nistp384", "ecdsa-sha2-nistp384", FAMILY_ECDSA, "SHA384", "P-384" },
	{ "ecdsa-sha2-nistp521", "ecdsa-sha2-nistp521", FAMILY_ECDSA, "SHA512", "P-521" },
	{ "rsa-sha2-256", "ssh-rsa", FAMILY_RSA, "SHA256" },
	{ "rsa-sha2-512", "ssh-rsa", FAMILY_RSA, "SHA512" },
};

struct key {
	const char *type;        /* without a certificate's suffix */
	struct cursor fields[2]; /* the point; the curve and the point; or e and n */
	size_t field_count;
	bool is_certificate;
	struct cursor rest; /* of a certificate */
};

static bool parse_key(struct cursor blob, struct key *key)
{
	struct cursor type, nonce;
	ssh_take(&blob, &type);
	for (const struct algorithm *at = ALGORITHMS; at < ALGORITHMS + COUNT_OF(ALGORITHMS);
	     at++) {
		struct cursor suffix = type;
		if (!cursor_skip(&suffix, at->key_type))
			continue;
		*key = (struct key){ at->key_type,
				     .field_count = at->family == FAMILY_ED25519 ? 1 : 2,
				     .is_certificate = suffix.left > 0 };
		if (key->is_certificate &&
		    (!ssh_is(suffix, CERTIFICATE_SUFFIX) || !ssh_take(&blob, &nonce)))
			return false;
		for (size_t i = 0; i < key->field_count; i++)
			if (!ssh_take(&blob, &key->fields[i]))
				return false;
		key->rest = blob;
		return key->is_certificate || blob.left == 0;
	}
	return false;
}

static BIGNUM *new_number(struct cursor bytes)
{
	return BN_bin2bn(bytes.at, (int)bytes.left, NULL);
}

static EVP_PKEY *load_key(const struct algorithm *algorithm, const struct key *key)
{
	const struct cursor *fields = key->fields;
	if (algorithm->family == FAMILY_ED25519)
		return EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, NULL, fields->at,
						   fields->left);

	bool is_rsa = algorithm->family == FAMILY_RSA;
	OSSL_PARAM_BLD *builder = OSSL_PARAM_BLD_new();
	BIGNUM *e = new_number(fields[0]), *n = new_number(fields[1]);
	bool is_built = builder && e && n;
	if (is_built && is_rsa)
		is_built = BN_num_bits(n) >= RSA_BITS_MIN &&
			   OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_E, e) &&
			   OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_N, n);
	else if (is_built)
		is_built = OSSL_PARAM_BLD_push_utf8_string(builder, OSSL_PKEY_PARAM_GROUP_NAME,
							   algorithm->curve, 0) &&
			   OSSL_PARAM_BLD_push_octet_string(builder, OSSL_PKEY_PARAM_PUB_KEY,
							    fields[1].at, fields[1].left);

	OSSL_PARAM *parameters = is_built ? OSSL_PARAM_BLD_to_param(builder) : NULL;
	EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_name(NULL, is_rsa ? "RSA" : "EC", NULL);
	EVP_PKEY *loaded = NULL;
	if (parameters && context && EVP_PKEY_fromdata_init(context) == 1)
		EVP_PKEY_fromdata(context, &loaded, EVP_PKEY_PUBLIC_KEY, parameters);
	EVP_PKEY_CTX_free(context);
	OSSL_PARAM_free(parameters);
	OSSL_PARAM_BLD_free(builder);
	BN_free(e);
	BN_free(n);
	return loaded;
}

/* SSH has two strings where OpenSSL wants DER. */
static void convert_ecdsa(struct cursor value, struct text *out)
{
	struct cursor first, second;
	if (!ssh_take(&value, &first) || !ssh_take(&value, &second) || value.left > 0)
		return;
	ECDSA_SIG *pair = ECDSA_SIG_new();
	BIGNUM *r = new_number(first), *s = new_number(second);
	unsigned char *der = NULL;
	if (pair && r && s && ECDSA_SIG_set0(pair, r, s)) {
		r = s = NULL;
		int size = i2d_ECDSA_SIG(pair, &der);
		if (size > 0)
			text_add(out, (const char *)der, (size_t)size);
	}
	OPENSSL_free(der);
	ECDSA_SIG_free(pair);
	BN_free(r);
	BN_free(s);
}

static bool verify_with(const struct algorithm *algorithm, EVP_PKEY *key, struct cursor value,
			struct cursor data)
{
	/* Some servers leave out the zeros that an RSA signature starts with. */
	AUTO_TEXT struct text signature = { 0 };
	for (size_t size = value.left;
	     algorithm->family == FAMILY_RSA && size < (size_t)EVP_PKEY_get_size(key); size++)
		text_put_number(&signature, 0, 1);
	if (algorithm->family == FAMILY_ECDSA)
		convert_ecdsa(value, &signature);
	else
		text_add(&signature, (const char *)value.at, value.left);

	EVP_MD_CTX *context = EVP_MD_CTX_new();
	bool is_valid = context &&
			EVP_DigestVerifyInit_ex(context, NULL, algorithm->digest, NULL, NULL, key,
						NULL) == 1 &&
			EVP_DigestVerify(context, ssh_view(&signature).at, signature.size, data.at,
					 data.left) == 1;
	EVP_MD_CTX_free(context);
	return is_valid;
}

bool ssh_verify(struct cursor key, struct cursor signature, struct cursor data)
{
	struct key parsed;
	struct cursor name, value;
	if (!parse_key(key, &parsed) || !ssh_take(&signature, &name) ||
	    !ssh_take(&signature, &value) || signature.left > 0)
		return false;
	for (const struct algorithm *at = ALGORITHMS; at < ALGORITHMS + COUNT_OF(ALGORITHMS);
	     at++) {
		if (!ssh_is(name, at->name) || !same(parsed.type, at->key_type))
			continue;
		EVP_PKEY *loaded = load_key(at, &parsed);
		bool is_valid = loaded && verify_with(at, loaded, value, data);
		EVP_PKEY_free(loaded);

		/* The broker's TLS would take what is left there for its own errors. */
		ERR_clear_error();
		return is_valid;
	}
	return false;
}

static bool take_time(struct cursor *cursor, uint64_t *time)
{
	uint32_t high, low;
	if (!cursor_number(cursor, 4, &high) || !cursor_number(cursor, 4, &low))
		return false;
	*time = (uint64_t)high << 32 | low;
	return true;
}

static bool names(struct pool *pool, struct cursor principals, const char *name)
{
	for (struct cursor one; name && ssh_take(&principals, &one);) {
		const char *pattern = pool_copy(pool, (const char *)one.at, one.left);
		if (strlen(pattern) == one.left && !strchr(pattern, '[') &&
		    fnmatch(pattern, name, FNM_NOESCAPE) == 0)
			return true;
	}
	return false;
}

/* The layout is that of draft-ietf-sshm-cert. No critical option is defined for hosts. */
static bool is_certified(struct pool *pool, const struct ssh_host *host, struct cursor whole,
			 struct cursor rest, uint64_t now)
{
	struct cursor skipped, principals, options, authority, signature;
	uint32_t role;
	uint64_t from, until;
	if (!cursor_take(&rest, sizeof(uint64_t)) || !cursor_number(&rest, 4, &role) ||
	    !ssh_take(&rest, &skipped) || !ssh_take(&rest, &principals) ||
	    !take_time(&rest, &from) || !take_time(&rest, &until) || !ssh_take(&rest, &options) ||
	    !ssh_take(&rest, &skipped) || !ssh_take(&rest, &skipped) ||
	    !ssh_take(&rest, &authority))
		return false;
	struct cursor covered = cursor_over(whole.at, whole.left - rest.left);
	const char *signer = ssh_key_format(pool, authority);
	return ssh_take(&rest, &signature) && rest.left == 0 &&
	       strings_have(&host->authorities, signer) && !strings_have(&host->revoked, signer) &&
	       ssh_verify(authority, signature, covered) && role == CERTIFICATE_FOR_HOST &&
	       from <= now && now < until && options.left == 0 &&
	       names(pool, principals, host->principal);
}

bool ssh_host_has_key(const struct ssh_host *host, struct cursor key, uint64_t now)
{
	AUTO_POOL struct pool pool = { 0 };
	AUTO_TEXT struct text blob = { 0 };
	struct key parsed;
	if (!parse_key(key, &parsed))
		return false;
	ssh_put_word(&blob, parsed.type);
	for (size_t i = 0; i < parsed.field_count; i++)
		ssh_put(&blob, parsed.fields[i]);
	const char *plain = ssh_key_format(&pool, ssh_view(&blob));
	bool is_known =
		!strings_have(&host->revoked, plain) &&
		!strings_have(&host->revoked, ssh_key_format(&pool, key)) &&
		(strings_have(&host->keys, plain) ||
		 (parsed.is_certificate && is_certified(&pool, host, key, parsed.rest, now)));
	return is_known && !pool.failed && !blob.failed;
}
