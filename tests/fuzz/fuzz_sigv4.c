/*
 * An input is a request's head. What is signed must read back as it was meant. AWS's own examples
 * are checked first.
 */
#include "fuzz.h"
#include "net/wire/sigv4.h"

#define SUITE_KEY "wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY"
#define S3_KEY "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"
#define EMPTY_HASH "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
#define SUITE_HEAD                                                                                 \
	" HTTP/1.1\r\nHost: example.amazonaws.com\r\nX-Amz-Date: 20150830T123600Z\r\n"             \
	"Authorization: " SIGV4_ALGORITHM " Credential=id/20150830/us-east-1/service/"             \
	"aws4_request, SignedHeaders=host;x-amz-date\r\n\r\n"

/* Returns NULL for a request that is not signed. */
static const char *sign(struct pool *pool, struct cursor bytes, const char *key)
{
	struct head head;
	struct sigv4 read, again;
	if (http_read_request(pool, bytes, &head) ||
	    !sigv4_read(pool, fields_find(&head.fields, "authorization") ?: "", &read) ||
	    !fields_find(&head.fields, "host"))
		return NULL;
	struct sigv4_request request = { head.method,
					 head.target,
					 NULL,
					 &head.fields,
					 fields_find(&head.fields, "x-amz-date") ?: "",
					 EMPTY_HASH };
	const char *value = sigv4_sign(pool, &read, &request, key);
	REQUIRE(sigv4_read(pool, value, &again) && same(again.key_id, read.key_id) &&
		same(again.service, read.service));
	REQUIRE(same(value, sigv4_sign(pool, &again, &request, key)));
	return value;
}

/* From AWS's test suite, and from S3's reference. */
static void check_known_answers(struct pool *pool)
{
	static const struct {
		const char *request, *key, *signature;
	} CASES[] = {
		{ "GET /" SUITE_HEAD, SUITE_KEY,
		  "5fa00fa31553b73ebf1942676e86291e8372ff2a2260956d9b8aae1d763fbf31" },
		{ "GET //example/./.." SUITE_HEAD, SUITE_KEY,
		  "5fa00fa31553b73ebf1942676e86291e8372ff2a2260956d9b8aae1d763fbf31" },
		{ "GET /?Param2=value2&Param1=value1" SUITE_HEAD, SUITE_KEY,
		  "b97d918cfa904a5beff61c982a1b6f458b799221646efd99d3219ec94cdf2500" },
		{ "GET /test.txt HTTP/1.1\r\nHost: examplebucket.s3.amazonaws.com\r\nRange: bytes=0-9\r\n"
		  "x-amz-content-sha256: " EMPTY_HASH "\r\nx-amz-date: 20130524T000000Z\r\n"
		  "Authorization: " SIGV4_ALGORITHM
		  " Credential=id/20130524/us-east-1/s3/aws4_request,"
		  "SignedHeaders=host;range;x-amz-content-sha256;x-amz-date\r\n\r\n",
		  S3_KEY, "f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41" },
	};
	for (size_t i = 0; i < COUNT_OF(CASES); i++) {
		struct cursor bytes = cursor_over(CASES[i].request, strlen(CASES[i].request));
		REQUIRE(ends_with(sign(pool, bytes, CASES[i].key) ?: "", CASES[i].signature));
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static bool has_checked;
	AUTO_POOL struct pool pool = { 0 };
	if (!has_checked)
		check_known_answers(&pool);
	has_checked = true;
	sign(&pool, cursor_over(data, size), SUITE_KEY);
	return 0;
}
