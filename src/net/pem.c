#include "net/pem.h"

#include <ctype.h>
#include <sha1.h>
#include <stdio.h>

#include "base/base64.h"
#include "base/cursor.h"

#define BEGIN "-----BEGIN CERTIFICATE-----"
#define END "-----END CERTIFICATE-----"
#define LINE_DIGITS 64
#define HASHED_DIGITS 24

#define KEYSTORE_MAGIC 0xfeedfeed
#define KEYSTORE_VERSION 2
#define KEYSTORE_TRUSTED_ENTRY 2

/* What the format hashes ahead of the content: "changeit" in UTF-16, and a fixed phrase. */
static const char KEYSTORE_SALT[] = "\0c\0h\0a\0n\0g\0e\0i\0tMighty Aphrodite";

/* Finds a certificate in a list: each slot has its place there, from 1 on; or 0. */
struct index {
	uint16_t slots[2 * PEM_CERTIFICATES_MAX];
};

/* The slot that it has, or would have. A certificate ends with its signature. */
static uint16_t *find_slot(struct index *index, const struct strings *list, const char *digits)
{
	size_t size = strlen(digits);
	uint32_t hash = 0;
	for (size_t i = excess(size, HASHED_DIGITS); i < size; i++)
		hash = hash * 31 + (unsigned char)digits[i];
	for (;; hash++) {
		uint16_t *slot = &index->slots[hash % COUNT_OF(index->slots)];
		if (*slot == 0 || same(list->items[*slot - 1], digits))
			return slot;
	}
}

size_t pem_read(struct pool *pool, const char *text, struct strings *certificates)
{
	struct index index = { 0 };
	for (size_t i = 0; i < min_u64(certificates->count, PEM_CERTIFICATES_MAX); i++)
		*find_slot(&index, certificates, certificates->items[i]) = (uint16_t)(i + 1);

	size_t count = 0;
	AUTO_TEXT struct text digits = { 0 }, bytes = { 0 };
	while (certificates->count < PEM_CERTIFICATES_MAX && (text = strstr(text, BEGIN))) {
		digits.size = bytes.size = 0;
		for (text += strlen(BEGIN); *text && *text != '-';
		     text += isspace((unsigned char)*text) != 0) {
			size_t size = strcspn(text, "- \t\r\n");
			text_add(&digits, text, size);
			text += size;
		}
		pool->failed |= digits.failed;
		if (!after_prefix(text, END) || digits.size == 0 || pool->failed)
			continue;
		uint16_t *slot = find_slot(&index, certificates, digits.data);
		if (*slot == 0 && base64_decode(digits.data, digits.size, &bytes) &&
		    bytes.size > 0) {
			strings_add(pool, certificates, pool_text(pool, &digits));
			*slot = (uint16_t)certificates->count;
		}
		pool->failed |= bytes.failed;
		count += *slot != 0;
	}
	return count;
}

void pem_write(const struct strings *certificates, size_t first, struct text *out)
{
	for (size_t i = first; i < certificates->count; i++) {
		const char *digits = certificates->items[i];
		text_put(out, BEGIN "\n");
		for (struct cursor rest = cursor_over(digits, strlen(digits)); rest.left > 0;) {
			struct cursor line = cursor_split(&rest, LINE_DIGITS);
			text_add(out, (const char *)line.at, line.left);
			text_add(out, "\n", 1);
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
	AUTO_TEXT struct text bytes = { 0 };
	for (size_t i = 0; i < certificates->count; i++) {
		bytes.size = 0;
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
