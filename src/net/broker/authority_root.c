/*
 * The command can't start before it has this certificate. OpenSSL's first use of a provider takes
 * as long as all the rest of a launch, so this uses only its arithmetic, which needs none. It all
 * happens once, before the sandbox has a command that could time it.
 */
#include "net/broker/authority_root.h"

#include <inttypes.h>
#include <openssl/ec.h>
#include <openssl/obj_mac.h>
#include <sha2.h>
#include <sys/random.h>
#include <time.h>

#define SPARE_RANDOM_BYTES 8 /* against bias, as in FIPS 186-5, A.2.1 */
#define KEY_ID_BYTES 20
#define FIRST_GENERALIZED_YEAR 2050

enum tag {
	TAG_INTEGER = 0x02,
	TAG_BITS = 0x03,
	TAG_UTF8 = 0x0c,
	TAG_UTC_TIME = 0x17,
	TAG_GENERALIZED_TIME = 0x18,
	TAG_SEQUENCE = 0x30,
	TAG_SET = 0x31,
	TAG_EXTENSIONS = 0xa3,
};

#define VERSION_3 "\xa0\x03\x02\x01\x02"
#define ECDSA_WITH_SHA256 "\x30\x0a\x06\x08\x2a\x86\x48\xce\x3d\x04\x03\x02"
#define COMMON_NAME "\x06\x03\x55\x04\x03"
#define P256_KEY_FOLLOWS                                                                           \
	"\x30\x59\x30\x13\x06\x07\x2a\x86\x48\xce\x3d\x02\x01"                                     \
	"\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07\x03\x42\x00"

/* Both are critical: CA:TRUE, pathlen:0; and keyCertSign, cRLSign. */
#define BASIC_CONSTRAINTS                                                                          \
	"\x30\x12\x06\x03\x55\x1d\x13\x01\x01\xff\x04\x08\x30\x06\x01\x01\xff\x02\x01\x00"
#define KEY_USAGE "\x30\x0e\x06\x03\x55\x1d\x0f\x01\x01\xff\x04\x04\x03\x02\x01\x06"
#define KEY_ID_FOLLOWS "\x30\x1d\x06\x03\x55\x1d\x0e\x04\x16\x04\x14"

#define PUT(out, literal) text_add(out, literal, sizeof(literal) - 1)

/* Makes all from `start` on the content of one element. */
static void wrap(struct text *out, size_t start, enum tag tag)
{
	AUTO_TEXT struct text head = { 0 };
	size_t size = out->size - start, size_bytes = size > UINT8_MAX ? 2 : 1;
	text_put_number(&head, tag, 1);
	if (size > INT8_MAX)
		text_put_number(&head, 0x80 | size_bytes, 1);
	text_put_number(&head, size, size_bytes);
	text_add(out, text_string(&head), head.size);
	if ((out->failed |= head.failed))
		return;
	memmove(out->data + start + head.size, out->data + start, size);
	memcpy(out->data + start, head.data, head.size);
}

static void put_name(struct text *out, uint64_t serial)
{
	size_t name = out->size;
	PUT(out, COMMON_NAME);
	size_t value = out->size;
	text_printf(out, "hutch sandbox CA %016" PRIx64, serial);
	wrap(out, value, TAG_UTF8);
	wrap(out, name, TAG_SEQUENCE);
	wrap(out, name, TAG_SET);
	wrap(out, name, TAG_SEQUENCE);
}

static void put_time(struct text *out, time_t when)
{
	struct tm parts = { 0 };
	char digits[32] = "";
	gmtime_r(&when, &parts);
	strftime(digits, sizeof(digits), "%Y%m%d%H%M%SZ", &parts);
	bool has_century = 1900 + parts.tm_year >= FIRST_GENERALIZED_YEAR;
	size_t start = out->size;
	text_put(out, digits + (has_century ? 0 : 2));
	wrap(out, start, has_century ? TAG_GENERALIZED_TIME : TAG_UTC_TIME);
}

static void hash(const void *bytes, size_t size, uint8_t digest[SHA256_DIGEST_LENGTH])
{
	SHA2_CTX state;
	SHA256Init(&state);
	SHA256Update(&state, bytes, size);
	SHA256Final(digest, &state);
}

static void put_signed_part(struct text *out, const struct root_key *key, uint64_t serial)
{
	PUT(out, VERSION_3);
	size_t start = out->size;
	text_put_number(out, serial, sizeof(serial));
	wrap(out, start, TAG_INTEGER);
	PUT(out, ECDSA_WITH_SHA256);
	put_name(out, serial);

	start = out->size;
	put_time(out, time(NULL) - CERTIFICATE_BACKDATED_S);
	put_time(out, time(NULL) + CERTIFICATE_VALID_S);
	wrap(out, start, TAG_SEQUENCE);
	put_name(out, serial);
	PUT(out, P256_KEY_FOLLOWS);
	text_add(out, (const char *)key->point, sizeof(key->point));

	uint8_t id[SHA256_DIGEST_LENGTH];
	hash(key->point, sizeof(key->point), id);
	start = out->size;
	PUT(out, BASIC_CONSTRAINTS KEY_USAGE KEY_ID_FOLLOWS);
	text_add(out, (const char *)id, KEY_ID_BYTES);
	wrap(out, start, TAG_SEQUENCE);
	wrap(out, start, TAG_EXTENSIONS);
	wrap(out, 0, TAG_SEQUENCE);
}

struct curve {
	EC_GROUP *group;
	BN_CTX *numbers;
};

/* A random scalar, which `curve` owns, and its multiple of the generator. Or NULL. */
static BIGNUM *make_pair(const struct curve *curve, uint8_t bytes[ROOT_POINT_BYTES])
{
	uint8_t random[ROOT_SECRET_BYTES + SPARE_RANDOM_BYTES];
	BIGNUM *scalar = BN_CTX_get(curve->numbers);
	EC_POINT *point = EC_POINT_new(curve->group);
	if (scalar)
		BN_set_flags(scalar, BN_FLG_CONSTTIME);

	/* Zero would give the point at infinity, which is shorter. */
	bool is_made =
		scalar && point && getrandom(random, sizeof(random), 0) == sizeof(random) &&
		BN_bin2bn(random, sizeof(random), scalar) &&
		BN_nnmod(scalar, scalar, EC_GROUP_get0_order(curve->group), curve->numbers) &&
		EC_POINT_mul(curve->group, point, scalar, NULL, NULL, curve->numbers) &&
		EC_POINT_point2oct(curve->group, point, POINT_CONVERSION_UNCOMPRESSED, bytes,
				   ROOT_POINT_BYTES, curve->numbers) == ROOT_POINT_BYTES;
	explicit_bzero(random, sizeof(random));
	EC_POINT_free(point);
	return is_made ? scalar : NULL;
}

static void put_integer(struct text *out, const BIGNUM *number)
{
	uint8_t bytes[ROOT_SECRET_BYTES + 1];
	size_t start = out->size;
	int size = BN_bn2binpad(number, bytes, BN_num_bits(number) / 8 + 1);
	text_add(out, (const char *)bytes, size > 0 ? (size_t)size : 0);
	wrap(out, start, TAG_INTEGER);
}

/* ECDSA: r is the x of a new pair with the scalar k, and s is (digest + r * secret) / k. */
static bool put_signature(struct text *out, const struct curve *curve, const BIGNUM *secret)
{
	uint8_t digest[SHA256_DIGEST_LENGTH], point[ROOT_POINT_BYTES];
	hash(text_string(out), out->size, digest);
	BN_CTX *numbers = curve->numbers;
	const BIGNUM *order = EC_GROUP_get0_order(curve->group), *k = make_pair(curve, point);
	BIGNUM *r = BN_CTX_get(numbers), *s = BN_CTX_get(numbers), *term = BN_CTX_get(numbers);
	if (!k || !term || !BN_bin2bn(point + 1, ROOT_SECRET_BYTES, r) ||
	    !BN_nnmod(r, r, order, numbers) || !BN_mod_mul(s, r, secret, order, numbers) ||
	    !BN_bin2bn(digest, sizeof(digest), term) || !BN_mod_add(s, s, term, order, numbers) ||
	    !BN_mod_inverse(term, k, order, numbers) || !BN_mod_mul(s, s, term, order, numbers) ||
	    BN_is_zero(r) || BN_is_zero(s))
		return false;

	PUT(out, ECDSA_WITH_SHA256);
	size_t bits = out->size;
	text_put_number(out, 0, 1); /* none is unused */
	put_integer(out, r);
	put_integer(out, s);
	wrap(out, bits + 1, TAG_SEQUENCE);
	wrap(out, bits, TAG_BITS);
	return true;
}

static bool make_on(const struct curve *curve, struct root_key *key, struct text *certificate)
{
	uint64_t serial;
	BN_CTX_start(curve->numbers);
	const BIGNUM *secret = make_pair(curve, key->point);
	if (!secret || BN_bn2binpad(secret, key->secret, sizeof(key->secret)) < 0 ||
	    getrandom(&serial, sizeof(serial), 0) != sizeof(serial))
		return false;

	/* As an INTEGER, it must be positive and have no leading zero. */
	put_signed_part(certificate, key, serial >> 2 | 1ULL << 62);
	if (certificate->failed || !put_signature(certificate, curve, secret) ||
	    certificate->failed)
		return false;
	wrap(certificate, 0, TAG_SEQUENCE);
	return !certificate->failed;
}

bool authority_root_make(struct root_key *key, struct text *certificate)
{
	struct curve curve = { EC_GROUP_new_by_curve_name(NID_X9_62_prime256v1), BN_CTX_new() };
	bool is_made = curve.group && curve.numbers && make_on(&curve, key, certificate);
	BN_CTX_free(curve.numbers); /* which clears them */
	EC_GROUP_free(curve.group);
	return is_made;
}
