#include "net/wire/redact.h"

#include "base/base64.h"

static void add_needle(struct pool *pool, struct needles *needles, const char *text, size_t size)
{
	if (size == 0)
		return;
	strings_add_new(pool, &needles->all, pool_copy(pool, text, size));
	needles->longest = max_u64(needles->longest, size);
}

void needles_add_secret(struct pool *pool, struct needles *needles, const char *secret)
{
	size_t size = strlen(secret);
	add_needle(pool, needles, secret, size);
	for (size_t lead = 0; lead < 3; lead++) {
		AUTO_TEXT struct text encoded = { 0 };
		const char *shifted = pool_printf(pool, "%.*s%s", (int)lead, "xx", secret);
		base64_encode(shifted, strlen(shifted), &encoded);
		pool->failed |= encoded.failed;

		/* The digits at each end also depend on what stands beside the secret. */
		size_t first = (lead * 8 + 5) / 6, end = (lead + size) * 8 / 6;
		if (!pool->failed)
			add_needle(pool, needles, encoded.data + first, excess(end, first));
	}
}

static void mask(struct redactor *redactor)
{
	const char *raw = redactor->raw.data, *end = raw + redactor->raw.size;
	for (size_t i = 0; i < redactor->needles->all.count; i++) {
		const char *needle = redactor->needles->all.items[i];
		size_t size = strlen(needle);
		for (const char *at = raw; (at = memmem(at, (size_t)(end - at), needle, size));
		     at++)
			memset(redactor->shown.data + (at - raw), '*', size);
	}
}

static void release(struct redactor *redactor, size_t still_held, struct text *out)
{
	if (redactor->held <= still_held)
		return;
	text_add(out, redactor->shown.data + redactor->shown.size - redactor->held,
		 redactor->held - still_held);
	redactor->held = still_held;
	redactor->has_hinted = false;
}

static void keep_last(struct text *text, size_t size)
{
	AUTO_TEXT struct text whole = *text;
	*text = (struct text){ 0 };
	if (size > 0)
		text_add(text, whole.data + whole.size - size, size);
}

void redactor_feed(struct redactor *redactor, struct cursor bytes, struct text *out)
{
	if (bytes.left == 0)
		return;
	text_add(&redactor->raw, (const char *)bytes.at, bytes.left);
	text_add(&redactor->shown, (const char *)bytes.at, bytes.left);
	if (redactor->raw.failed || redactor->shown.failed) {
		redactor->held = 0;
		out->failed = true;
		return;
	}
	redactor->held += bytes.left;
	mask(redactor);

	const unsigned char *end = (unsigned char *)redactor->raw.data + redactor->raw.size;
	size_t run = 0, most = min_u64(redactor->raw.size, excess(redactor->needles->longest, 1));
	while (run < most && *(end - run - 1) >= ' ')
		run++;
	release(redactor, run, out);
	keep_last(&redactor->raw, run);
	keep_last(&redactor->shown, run);
	if (redactor->raw.failed || redactor->shown.failed) {
		redactor->held = 0;
		out->failed = true;
	}
}

void redactor_pause(struct redactor *redactor, bool is_long, size_t *hint_count, struct text *out)
{
	if (*hint_count >= REDACT_HINTS_MAX)
		return;
	const struct text *raw = &redactor->raw;
	size_t begun = 0;
	for (size_t i = 0; i < redactor->needles->all.count; i++)
		for (size_t size = is_long ? REDACT_TELLING_BYTES : 1; size <= raw->size; size++)
			if (strncmp(redactor->needles->all.items[i], raw->data + raw->size - size,
				    size) == 0)
				begun = max_u64(begun, size);
	release(redactor, begun, out);
	*hint_count += begun >= REDACT_TELLING_BYTES && !redactor->has_hinted;
	redactor->has_hinted = begun >= REDACT_TELLING_BYTES;
}

void redactor_flush(struct redactor *redactor, struct text *out)
{
	release(redactor, 0, out);
}

void redactor_free(struct redactor *redactor)
{
	text_free(&redactor->raw);
	text_free(&redactor->shown);
	redactor->held = 0;
}

void redact_whole(const struct needles *needles, struct cursor bytes, struct text *out)
{
	struct redactor redactor = { needles };
	redactor_feed(&redactor, bytes, out);
	redactor_flush(&redactor, out);
	redactor_free(&redactor);
}
