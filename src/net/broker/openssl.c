/*
 * Relocating OpenSSL takes most of a broker's start. So each function of it that we call is defined
 * here, as a jump through a table that is filled in on demand and then made read-only. One that the
 * list lacks is linked in the usual way, which costs only that time. So are all of them on a
 * processor for which there is no jump here.
 */
#include "net/broker/openssl.h"

#include <dlfcn.h>
#include <openssl/crypto.h>
#include <openssl/opensslv.h>
#include <sys/mman.h>

#define LIBRARY "libssl.so." OPENSSL_MSTR(OPENSSL_SHLIB_VERSION)
#define PAGE_BYTES_MAX (64 * KIB)

/* clang-format off */
#define FUNCTIONS \
	"ASN1_INTEGER_set_uint64 BIO_ctrl BIO_f_ssl BIO_new BIO_s_mem BIO_up_ref BIO_write " \
	"BN_CTX_free BN_CTX_get BN_CTX_new BN_CTX_start BN_bin2bn BN_bn2binpad BN_bn2nativepad " \
	"BN_clear_free BN_free BN_is_zero BN_mod_add BN_mod_inverse BN_mod_mul BN_nnmod " \
	"BN_num_bits BN_set_flags CRYPTO_free ECDSA_SIG_free ECDSA_SIG_new ECDSA_SIG_set0 " \
	"EC_GROUP_free EC_GROUP_get0_order EC_GROUP_new_by_curve_name EC_POINT_free " \
	"EC_POINT_mul EC_POINT_new EC_POINT_point2oct ERR_clear_error ERR_peek_error " \
	"ERR_reason_error_string EVP_DigestVerify EVP_DigestVerifyInit_ex EVP_MD_CTX_free " \
	"EVP_MD_CTX_new EVP_PKEY_CTX_free EVP_PKEY_CTX_new_from_name EVP_PKEY_Q_keygen " \
	"EVP_PKEY_free EVP_PKEY_fromdata EVP_PKEY_fromdata_init EVP_PKEY_get_size " \
	"EVP_PKEY_new_raw_public_key EVP_sha256 HMAC OPENSSL_init_crypto OSSL_PARAM_BLD_free " \
	"OSSL_PARAM_BLD_new OSSL_PARAM_BLD_push_BN OSSL_PARAM_BLD_push_octet_string " \
	"OSSL_PARAM_BLD_push_utf8_string OSSL_PARAM_BLD_to_param OSSL_PARAM_free RAND_bytes " \
	"SHA256 SHA512 SSL_CTX_ctrl SSL_CTX_get0_param SSL_CTX_get_cert_store SSL_CTX_new " \
	"SSL_CTX_set_alpn_select_cb SSL_CTX_set_num_tickets SSL_CTX_set_options " \
	"SSL_CTX_set_verify SSL_ctrl SSL_do_handshake SSL_free SSL_get0_alpn_selected " \
	"SSL_get0_param SSL_get_error SSL_get_ex_data SSL_get_rbio SSL_get_verify_result " \
	"SSL_get_wbio SSL_new SSL_read SSL_set0_rbio SSL_set_accept_state SSL_set_alpn_protos " \
	"SSL_set_bio SSL_set_connect_state SSL_set_ex_data SSL_set_fd SSL_set_options " \
	"SSL_shutdown SSL_use_cert_and_key SSL_write TLS_client_method TLS_server_method " \
	"X509V3_EXT_nconf_nid X509V3_set_ctx X509_EXTENSION_free X509_NAME_add_entry_by_txt " \
	"X509_STORE_add_cert X509_VERIFY_PARAM_set1_host X509_VERIFY_PARAM_set1_ip_asc " \
	"X509_VERIFY_PARAM_set_flags X509_VERIFY_PARAM_set_hostflags X509_add_ext X509_free " \
	"X509_get_serialNumber X509_get_subject_name X509_getm_notAfter X509_getm_notBefore " \
	"X509_gmtime_adj X509_new X509_set_issuer_name X509_set_pubkey X509_set_version " \
	"X509_sign X509_verify_cert_error_string d2i_X509 i2d_ECDSA_SIG"
/* clang-format on */

#if defined(__x86_64__)
#define JUMP "endbr64\njmp *openssl_table + slot(%rip)\n"
#elif defined(__aarch64__)
#define JUMP "hint 34 /* bti c */\nadrp x16, openssl_table\nldr x16, [x16, #slot]\nbr x16\n"
#endif

#ifdef JUMP
__asm__(".pushsection .text\n"
	".set slot, 0\n"
	".irp name, " FUNCTIONS "\n"
	".globl \\name\n"
	".hidden \\name\n"
	".type \\name, %function\n"
	".balign 4\n"
	"\\name:\n" JUMP ".set slot, slot + 8\n"
	".endr\n"
	".popsection\n");
#endif

/* It has its pages to itself. Link-time optimisation could rename it, if it were static. */
void *openssl_table[PAGE_BYTES_MAX / sizeof(void *)]
	__attribute__((used, visibility("hidden"), aligned(PAGE_BYTES_MAX)));

int openssl_load(struct error *err)
{
	if (openssl_table[0])
		return 0;
	void *library = dlopen(LIBRARY, RTLD_NOW) ?: dlopen(OPENSSL_FOLDER "/" LIBRARY, RTLD_NOW);
	if (!library)
		return refuse(err, "cannot load OpenSSL: %s", dlerror());
	char names[] = FUNCTIONS, *rest = NULL;
	void **slot = openssl_table;
	for (char *name = strtok_r(names, " ", &rest); name; name = strtok_r(NULL, " ", &rest))
		if (!(*slot++ = dlsym(library, name)))
			return refuse(err, "cannot load OpenSSL: " LIBRARY " lacks %s", name);
	if (mprotect(openssl_table, sizeof(openssl_table), PROT_READ) < 0)
		return fail(err, -errno, "protect the table of OpenSSL's functions");

	/* The host's settings may be out of reach later. */
	return OPENSSL_init_crypto(OPENSSL_INIT_LOAD_CONFIG, NULL)
		       ? 0
		       : refuse(err, "cannot load OpenSSL's settings");
}
