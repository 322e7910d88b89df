/* The escapes of a URL. */
#pragma once

#include "base/text.h"

/* Escapes all but letters, digits and "-._~". */
void percent_encode(const char *bytes, size_t size, struct text *out);

/* A "%" that begins no escape stands for itself. */
void percent_decode(const char *text, size_t size, struct text *out);
