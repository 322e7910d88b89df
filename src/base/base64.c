#include "base/base64.h"

#include <ctype.h>

#define DIGIT_BITS 6

static const char DIGITS[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

#define VALUE(c)                                                                                   \
	((c) >= 'A' && (c) <= 'Z'   ? (c) - 'A'                                                    \
	 : (c) >= 'a' && (c) <= 'z' ? (c) - 'a' + 26                                               \
	 : (c) >= '0' && (c) <= '9' ? (c) - '0' + 52                                               \
	 : (c) == '+'               ? 62                                                           \
	 : (c) == '/'               ? 63                                                           \
				    : -1)
#define BYTE(c) (int8_t) VALUE(c)
#define VALUES_4(c) BYTE(c), BYTE((c) + 1), BYTE((c) + 2), BYTE((c) + 3)
#define VALUES_16(c) VALUES_4(c), VALUES_4((c) + 4), VALUES_4((c) + 8), VALUES_4((c) + 12)
#define VALUES_64(c) VALUES_16(c), VALUES_16((c) + 16), VALUES_16((c) + 32), VALUES_16((c) + 48)

/* What each byte stands for, or -1. */
static const int8_t VALUES[] = { VALUES_64(0), VALUES_64(64), VALUES_64(128), VALUES_64(192) };

void base64_encode(const void *bytes, size_t size, struct text *out)
{
	for (const unsigned char *at = bytes; size > 0;) {
		size_t count = min_u64(size, 3);
		uint32_t group = 0;
		for (size_t i = 0; i < 3; i++)
			group = group << 8 | (i < count ? at[i] : 0);
		char digits[4] = { '=', '=', '=', '=' };
		for (size_t i = 0; i <= count; i++)
			digits[i] = DIGITS[group >> (DIGIT_BITS * (3 - i)) & 63];
		text_add(out, digits, sizeof(digits));
		at += count;
		size -= count;
	}
}

/* Of four bytes that are all digits, the 24 bits; otherwise more than that. */
static uint32_t decode_group(const unsigned char *at)
{
	return (uint32_t)VALUES[at[0]] << 18 | (uint32_t)VALUES[at[1]] << 12 |
	       (uint32_t)VALUES[at[2]] << 6 | (uint32_t)VALUES[at[3]];
}

bool base64_decode(const char *text, size_t size, struct text *out)
{
	if (!text_reserve(out, size / 4 * 3 + 2))
		return false;
	const unsigned char *at = (const unsigned char *)text, *end = at + size;
	char *next = out->data + out->size;
	for (uint32_t group; end - at >= 4 && (group = decode_group(at)) >> 24 == 0; at += 4) {
		*next++ = (char)(group >> 16);
		*next++ = (char)(group >> 8);
		*next++ = (char)group;
	}

	uint32_t bits = 0, bit_count = 0;
	for (bool is_padded = false; at < end; at++) {
		is_padded |= *at == '=';
		if (*at == '=' || isspace(*at))
			continue;
		if (VALUES[*at] < 0 || is_padded)
			break;
		bits = bits << DIGIT_BITS | (uint32_t)VALUES[*at];
		bit_count += DIGIT_BITS;
		if (bit_count >= 8)
			*next++ = (char)(bits >> (bit_count -= 8));
	}
	*next = '\0';
	out->size = (size_t)(next - out->data);
	return at == end && bit_count < DIGIT_BITS;
}
