#include "base/percent.h"

#include <ctype.h>

void percent_encode(const char *bytes, size_t size, struct text *out)
{
	for (size_t i = 0; i < size; i++)
		if (isalnum((unsigned char)bytes[i]) || (bytes[i] && strchr("-._~", bytes[i])))
			text_add(out, &bytes[i], 1);
		else
			text_printf(out, "%%%02X", (unsigned char)bytes[i]);
}

void percent_decode(const char *text, size_t size, struct text *out)
{
	for (size_t i = 0; i < size; i++) {
		char byte = text[i];
		if (byte == '%' && size - i > 2 && isxdigit((unsigned char)text[i + 1]) &&
		    isxdigit((unsigned char)text[i + 2])) {
			byte = (char)(hex_value(text[i + 1]) * 16 + hex_value(text[i + 2]));
			i += 2;
		}
		text_add(out, &byte, 1);
	}
}
