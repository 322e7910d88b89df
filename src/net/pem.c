#include "net/pem.h"

#include <ctype.h>
#include <sha1.h>
#include <stdio.h>

#include "base/base64.h"

#define BEGIN "-----BEGIN CERTIFICATE-----"
#define END "-----END CERTIFICATE-----"
#define LINE_DIGITS 64

#define KEYSTORE_MAGIC 0xfeedfeed
#define KEYSTORE_VERSION 2
#define KEYSTORE_TRUSTED_ENTRY 2

/* What the format hashes ahead of the content: "changeit" in UTF-16, and a fixed phrase. */
static const char KEYSTORE_SALT[] = "\0c\0h\0a\0n\0g\0e\0i\0tMighty Aphrodite";

size_t pem_read(struct pool *pool, const char *text, struct strings *certificates)
{
	size_t count = 0;
	while (certificates->count < PEM_CERTIFICATES_MAX && (text = strstr(text, BEGIN))) {
		AUTO_TEXT struct text digits = { 0 };
		for (text += strlen(BEGIN); *text && *text != '-';
		     text += isspace((unsigned char)*text) != 0) {
			size_t size = strcspn(text, "- \t\r\n");
			text_add(&digits, text, size);
			text += size;
		}
		AUTO_TEXT struct text bytes = { 0 };
		if (!after_prefix(text, END) ||
		    !base64_decode(text_string(&digits), digits.size, &bytes) || bytes.size == 0)
			continue;
		strings_add_new(pool, certificates, pool_text(pool, &digits));
		count++;
	}
	return count;
}

void pem_write(const struct strings *certificates, size_t first, struct text *out)
{
	for (size_t i = first; i < certificates->count; i++) {
		text_put(out, BEGIN "\n");
		for (const char *at = certificates->items[i]; *at; at += strnlen(at, LINE_DIGITS)) {
			text_add(out, at, strnlen(at, LINE_DIGITS));
			text_put(out, "\n");
		}
		text_put(out, END "\n");
	}
}

static void put_string(struct text *out, const char *string)
{
	text_put_number(out, strlen(string), 2);
	text_put(out, string);
}

void pem_write_keystore(const struct strings *certificates, struct text *out)
{
	text_put_number(out, KEYSTORE_MAGIC, 4);
	text_put_number(out, KEYSTORE_VERSION, 4);
	text_put_number(out, certificates->count, 4);
	for (size_t i = 0; i < certificates->count; i++) {
		AUTO_TEXT struct text bytes = { 0 };
		base64_decode(certificates->items[i], strlen(certificates->items[i]), &bytes);
		char alias[24];
		snprintf(alias, sizeof(alias), "%zu", i);
		text_put_number(out, KEYSTORE_TRUSTED_ENTRY, 4);
		put_string(out, alias);
		text_put_number(out, 0, 8); /* when it was added */
		put_string(out, "X.509");
		text_put_number(out, bytes.size, 4);
		text_add(out, text_string(&bytes), bytes.size);
		out->failed |= bytes.failed;
	}

	SHA1_CTX hash;
	uint8_t digest[SHA1_DIGEST_LENGTH];
	SHA1Init(&hash);
	SHA1Update(&hash, (const uint8_t *)KEYSTORE_SALT, sizeof(KEYSTORE_SALT) - 1);
	SHA1Update(&hash, (const uint8_t *)text_string(out), out->size);
	SHA1Final(digest, &hash);
	text_add(out, (const char *)digest, sizeof(digest));
}
