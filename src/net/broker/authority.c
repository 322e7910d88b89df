#include "net/broker/authority.h"

#include <inttypes.h>
#include <openssl/core_names.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>

#include "base/base64.h"
#include "net/pem.h"

#define CURVE "P-256"

struct extension {
	int id;
	const char *value;
};

static bool add_extensions(X509 *certificate, X509 *issuer, const struct extension *extensions)
{
	X509V3_CTX context;
	X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
	bool is_added = true;
	for (; is_added && extensions->value; extensions++) {
		X509_EXTENSION *made =
			X509V3_EXT_nconf_nid(NULL, &context, extensions->id, extensions->value);
		is_added = made && X509_add_ext(certificate, made, -1);
		X509_EXTENSION_free(made);
	}
	return is_added;
}

static X509 *sign(const struct authority *authority, const struct extension *extensions)
{
	X509 *certificate = X509_new(), *issuer = authority->certificate;
	uint64_t serial;
	if (!certificate || RAND_bytes((unsigned char *)&serial, sizeof(serial)) != 1) {
		X509_free(certificate);
		return NULL;
	}

	char name[64];
	snprintf(name, sizeof(name), "hutch sandbox host %016" PRIx64, serial);
	if (X509_set_version(certificate, X509_VERSION_3) &&
	    ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), serial | 1) &&
	    X509_gmtime_adj(X509_getm_notBefore(certificate), -CERTIFICATE_BACKDATED_S) &&
	    X509_gmtime_adj(X509_getm_notAfter(certificate), CERTIFICATE_VALID_S) &&
	    X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "CN", MBSTRING_ASC,
				       (const unsigned char *)name, -1, -1, 0) &&
	    X509_set_issuer_name(certificate, X509_get_subject_name(issuer)) &&
	    X509_set_pubkey(certificate, authority->leaf_key) &&
	    add_extensions(certificate, issuer, extensions) &&
	    X509_sign(certificate, authority->key, EVP_sha256()))
		return certificate;
	X509_free(certificate);
	return NULL;
}

int authority_create(struct authority *authority, char *pem, size_t size, struct error *err)
{
	AUTO_TEXT struct text digits = { 0 }, text = { 0 };
	authority->leaves = calloc(AUTHORITY_LEAVES_KEPT, sizeof(*authority->leaves));
	bool is_made = authority->leaves && authority_root_make(&authority->root, &authority->der);
	base64_encode(authority->der.data, authority->der.size, &digits);
	pem_write(&(struct strings){ (const char *[]){ text_string(&digits) }, 1 }, 0, &text);
	if (!is_made || digits.failed || text.failed || text.size >= size)
		return refuse(err, "cannot create the sandbox's certificate authority");
	memcpy(pem, text.data, text.size + 1);
	return 0;
}

static EVP_PKEY *import_key(struct root_key *root)
{
	EVP_PKEY *key = NULL;
	EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_name(NULL, "EC", NULL);
	BIGNUM *secret = BN_bin2bn(root->secret, sizeof(root->secret), NULL);
	uint8_t native[ROOT_SECRET_BYTES];
	OSSL_PARAM parts[] = {
		OSSL_PARAM_utf8_string(OSSL_PKEY_PARAM_GROUP_NAME, CURVE, strlen(CURVE)),
		OSSL_PARAM_octet_string(OSSL_PKEY_PARAM_PUB_KEY, root->point, sizeof(root->point)),
		OSSL_PARAM_BN(OSSL_PKEY_PARAM_PRIV_KEY, native, sizeof(native)),
		OSSL_PARAM_END,
	};
	if (context && secret && BN_bn2nativepad(secret, native, sizeof(native)) > 0 &&
	    EVP_PKEY_fromdata_init(context) > 0)
		EVP_PKEY_fromdata(context, &key, EVP_PKEY_KEYPAIR, parts);
	explicit_bzero(native, sizeof(native));
	BN_clear_free(secret);
	EVP_PKEY_CTX_free(context);
	return key;
}

static bool get_ready_to_sign(struct authority *authority)
{
	const unsigned char *der = (const unsigned char *)text_string(&authority->der);
	if (!authority->certificate)
		authority->certificate = d2i_X509(NULL, &der, (long)authority->der.size);
	authority->key = authority->key ?: import_key(&authority->root);
	authority->leaf_key = authority->leaf_key ?: EVP_EC_gen(CURVE);
	return authority->certificate && authority->key && authority->leaf_key;
}

X509 *authority_issue(struct authority *authority, const struct host *host)
{
	for (size_t i = 0; i < AUTHORITY_LEAVES_KEPT; i++)
		if (authority->leaves[i].certificate &&
		    same(authority->leaves[i].host.name, host->name))
			return authority->leaves[i].certificate;
	if (!get_ready_to_sign(authority))
		return NULL;

	char name[sizeof("DNS:") + HOST_NAME_BYTES_MAX];
	snprintf(name, sizeof(name), "%s:%s", host->is_address ? "IP" : "DNS", host->name);
	const struct extension extensions[] = {
		{ NID_basic_constraints, "critical,CA:FALSE" },
		{ NID_key_usage, "critical,digitalSignature" },
		{ NID_ext_key_usage, "serverAuth" },
		{ NID_subject_key_identifier, "hash" },
		{ NID_authority_key_identifier, "keyid:always" },
		{ NID_subject_alt_name, name },
		{ 0 },
	};
	struct leaf *leaf = &authority->leaves[authority->next_leaf++ % AUTHORITY_LEAVES_KEPT];
	X509_free(leaf->certificate);
	*leaf = (struct leaf){ *host, sign(authority, extensions) };
	return leaf->certificate;
}
