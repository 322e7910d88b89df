#include "base/base64.h"

#include <ctype.h>

#define DIGIT_BITS 6

static const char DIGITS[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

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

bool base64_decode(const char *text, size_t size, struct text *out)
{
	uint32_t bits = 0, bit_count = 0;
	bool is_padded = false;
	for (size_t i = 0; i < size; i++) {
		const char *digit = memchr(DIGITS, text[i], 1U << DIGIT_BITS);
		is_padded |= text[i] == '=';
		if (text[i] == '=' || isspace((unsigned char)text[i]))
			continue;
		if (!digit || is_padded)
			return false;
		bits = bits << DIGIT_BITS | (uint32_t)(digit - DIGITS);
		bit_count += DIGIT_BITS;
		if (bit_count >= 8)
			text_add(out, &(char){ (char)(bits >> (bit_count -= 8)) }, 1);
	}
	return bit_count < DIGIT_BITS;
}
