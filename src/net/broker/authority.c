#include "net/broker/authority.h"

#include <inttypes.h>
#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>

#define DAY_S (24L * 3600)
#define VALID_S (365 * DAY_S)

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

/* X509_set_pubkey() also reads the key back, and setting up its decoders takes a millisecond. No
 * one here needs the key of the authority's certificate. */
static bool set_own_key(X509 *certificate, EVP_PKEY *key)
{
	unsigned char *point = NULL;
	size_t size = EVP_PKEY_get1_encoded_public_key(key, &point);
	if (size > 0 && X509_PUBKEY_set0_param(X509_get_X509_PUBKEY(certificate),
					       OBJ_nid2obj(NID_X9_62_id_ecPublicKey), V_ASN1_OBJECT,
					       OBJ_nid2obj(NID_X9_62_prime256v1), point, (int)size))
		return true;
	OPENSSL_free(point);
	return false;
}

/* Until the authority has a certificate, the new one is its own. */
static X509 *sign(const struct authority *authority, EVP_PKEY *key, const char *role,
		  const struct extension *extensions)
{
	X509 *certificate = X509_new();
	X509 *issuer = authority->certificate ? authority->certificate : certificate;
	uint64_t serial;
	if (!certificate || RAND_bytes((unsigned char *)&serial, sizeof(serial)) != 1) {
		X509_free(certificate);
		return NULL;
	}

	char name[64];
	snprintf(name, sizeof(name), "hutch sandbox %s %016" PRIx64, role, serial);
	if (X509_set_version(certificate, X509_VERSION_3) &&
	    ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), serial | 1) &&
	    X509_gmtime_adj(X509_getm_notBefore(certificate), -DAY_S) &&
	    X509_gmtime_adj(X509_getm_notAfter(certificate), VALID_S) &&
	    X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "CN", MBSTRING_ASC,
				       (const unsigned char *)name, -1, -1, 0) &&
	    X509_set_issuer_name(certificate, X509_get_subject_name(issuer)) &&
	    (issuer == certificate ? set_own_key(certificate, key)
				   : X509_set_pubkey(certificate, key)) &&
	    add_extensions(certificate, issuer, extensions) &&
	    X509_sign(certificate, authority->key, EVP_sha256()))
		return certificate;
	X509_free(certificate);
	return NULL;
}

int authority_create(struct authority *authority, char *pem, size_t size, struct error *err)
{
	static const struct extension EXTENSIONS[] = {
		{ NID_basic_constraints, "critical,CA:TRUE,pathlen:0" },
		{ NID_key_usage, "critical,keyCertSign,cRLSign" },
		{ NID_subject_key_identifier, "hash" },
		{ 0 },
	};
	authority->leaves = calloc(AUTHORITY_LEAVES_KEPT, sizeof(*authority->leaves));
	authority->key = EVP_EC_gen("P-256");
	if (authority->leaves && authority->key)
		authority->certificate = sign(authority, authority->key, "CA", EXTENSIONS);

	BIO *text = BIO_new(BIO_s_mem());
	int written =
		text && authority->certificate && PEM_write_bio_X509(text, authority->certificate)
			? BIO_read(text, pem, (int)size)
			: -1;
	BIO_free(text);
	if (written <= 0 || (size_t)written == size)
		return refuse(err, "cannot create the sandbox's certificate authority");
	pem[written] = '\0';
	return 0;
}

X509 *authority_issue(struct authority *authority, const struct host *host)
{
	for (size_t i = 0; i < AUTHORITY_LEAVES_KEPT; i++)
		if (authority->leaves[i].certificate &&
		    same(authority->leaves[i].host.name, host->name))
			return authority->leaves[i].certificate;
	if (!authority->leaf_key && !(authority->leaf_key = EVP_EC_gen("P-256")))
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
	*leaf = (struct leaf){ *host, sign(authority, authority->leaf_key, "host", extensions) };
	return leaf->certificate;
}
