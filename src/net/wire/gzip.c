#include "net/wire/gzip.h"

#include <errno.h>

#define ZLIB_CONST
#include <zlib.h>

#define GZIP_WINDOW_BITS (16 + MAX_WBITS)
#define MEMORY_LEVEL 8
#define STEP_BYTES (64 * KIB)
#define RATIO_MAX 1032 /* of deflate */

/* Runs zlib until it stops, or `out` has more than `most`. */
static int drain(z_stream *stream, int (*step)(z_stream *, int), int flush, size_t most,
		 struct text *out)
{
	int status = Z_OK;
	while (status == Z_OK && out->size <= most && text_reserve(out, STEP_BYTES)) {
		stream->next_out = (Bytef *)out->data + out->size;
		stream->avail_out = STEP_BYTES;
		status = step(stream, flush);
		out->size += STEP_BYTES - stream->avail_out;
		out->data[out->size] = '\0';
	}
	out->failed |= status == Z_MEM_ERROR;
	return status;
}

/* The stream ends with it. It is only a hint, which spares the buffer from doubling. */
static size_t stated_size(struct cursor in)
{
	size_t size = 0;
	for (size_t i = 1; i <= sizeof(uint32_t) && i <= in.left; i++)
		size = size << 8 | in.at[in.left - i];
	return min_u64(size, in.left * RATIO_MAX);
}

int gzip_decode(struct cursor in, size_t most, struct text *out)
{
	z_stream stream = { .next_in = in.at, .avail_in = (uInt)in.left };
	if (!text_reserve(out, min_u64(stated_size(in), most) + STEP_BYTES) ||
	    inflateInit2(&stream, GZIP_WINDOW_BITS) != Z_OK) {
		out->failed = true;
		return -ENOMEM;
	}
	int status = drain(&stream, inflate, Z_NO_FLUSH, most, out);
	inflateEnd(&stream);
	if (out->failed || out->size > most)
		return out->failed ? -ENOMEM : -EFBIG;
	return status == Z_STREAM_END && stream.total_in == in.left ? 0 : -EBADMSG;
}

void gzip_encode(struct cursor in, struct text *out)
{
	z_stream stream = { .next_in = in.at, .avail_in = (uInt)in.left };
	out->failed |= deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS,
				    MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK ||
		       drain(&stream, deflate, Z_FINISH, SIZE_MAX, out) != Z_STREAM_END;
	deflateEnd(&stream);
}
