/* Base64, in the standard alphabet. */
#pragma once

#include "base/text.h"

/* With padding. */
void base64_encode(const void *bytes, size_t size, struct text *out);

/* Passes over white space, and needs no padding. Fails on any other byte. */
bool base64_decode(const char *text, size_t size, struct text *out);
