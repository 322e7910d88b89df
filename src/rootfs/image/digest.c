#include "rootfs/image/digest.h"

#include <stdio.h>
#include <unistd.h>

#define CHUNK_BYTES (64 * KIB)

struct hasher digest_start(void)
{
	EVP_MD_CTX *context = EVP_MD_CTX_new();
	return (struct hasher){ context,
				!context || !EVP_DigestInit_ex(context, EVP_sha256(), NULL) };
}

void digest_add(struct hasher *hasher, const void *bytes, size_t size)
{
	hasher->failed = hasher->failed || !EVP_DigestUpdate(hasher->context, bytes, size);
}

struct digest digest_end(struct hasher *hasher)
{
	struct digest digest = { "" };
	unsigned char sum[DIGEST_DIGITS / 2];
	if (!hasher->failed && EVP_DigestFinal_ex(hasher->context, sum, NULL)) {
		char *at = stpcpy(digest.text, DIGEST_PREFIX);
		for (size_t i = 0; i < sizeof(sum); i++)
			at += snprintf(at, sizeof("00"), "%02x", sum[i]);
	}
	EVP_MD_CTX_free(hasher->context);
	*hasher = (struct hasher){ .failed = true };
	return digest;
}

struct digest digest_of(const void *bytes, size_t size)
{
	struct hasher hasher = digest_start();
	digest_add(&hasher, bytes, size);
	return digest_end(&hasher);
}

int digest_check(const struct digest *found, const char *expected, struct error *err)
{
	if (!found->text[0])
		return refuse(err, "OpenSSL could not compute SHA-256");
	if (!same(found->text, expected))
		return refuse(err, "it is corrupt: its digest should be %s, but is %s", expected,
			      found->text);
	return 0;
}

int digest_check_file(int fd, const char *expected, struct error *err)
{
	struct hasher hasher = digest_start();
	char chunk[CHUNK_BYTES];
	ssize_t size;
	for (off_t at = 0; (size = pread(fd, chunk, sizeof(chunk), at)) > 0; at += size)
		digest_add(&hasher, chunk, (size_t)size);
	int status = size < 0 ? -errno : 0;
	struct digest found = digest_end(&hasher);
	return status < 0 ? fail(err, status, "read it") : digest_check(&found, expected, err);
}
