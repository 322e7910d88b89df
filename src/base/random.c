#include "base/random.h"

#include <sys/random.h>

const char *random_hex(struct pool *pool, size_t bytes)
{
	unsigned char random[RANDOM_BYTES_MAX] = { 0 };
	AUTO_TEXT struct text text = { .failed = getentropy(random, sizeof(random)) < 0 };
	for (size_t i = 0; i < min_u64(bytes, sizeof(random)); i++)
		text_printf(&text, "%02x", random[i]);
	return pool_text(pool, &text);
}
