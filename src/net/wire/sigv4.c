#include "net/wire/sigv4.h"

#include <ctype.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <strings.h>

#include "base/percent.h"

#define SCOPE_END "aws4_request"

static bool is_word(const char *text)
{
	size_t size = 0;
	while (text &&
	       (isalnum((unsigned char)text[size]) || text[size] == '-' || text[size] == '_'))
		size++;
	return size > 0 && !text[size];
}

static bool read_credential(char *text, struct sigv4 *sigv4)
{
	sigv4->key_id = strsep(&text, "/");
	sigv4->day = strsep(&text, "/");
	sigv4->region = strsep(&text, "/");
	sigv4->service = strsep(&text, "/");
	return text && same(text, SCOPE_END) && is_word(sigv4->day) && is_word(sigv4->region) &&
	       is_word(sigv4->service);
}

/* Over HTTP/2, some clients sign :authority in the place of Host. */
static bool is_host(const char *name)
{
	return same(name, "host") || same(name, ":authority");
}

static bool read_names(struct pool *pool, char *text, struct strings *names)
{
	bool has_host = false;
	for (const char *name; (name = strsep(&text, ";"));) {
		if (names->count == HTTP_FIELDS_MAX)
			return false;
		has_host |= is_host(name);
		if (strcasecmp(name, "authorization") != 0)
			strings_add_new(pool, names, name);
	}
	return has_host;
}

bool sigv4_read(struct pool *pool, const char *value, struct sigv4 *sigv4)
{
	*sigv4 = (struct sigv4){ 0 };
	char *rest = (char *)pool_string(pool, after_prefix(value, SIGV4_ALGORITHM " ") ?: "");
	char *credential = NULL, *names = NULL;
	for (const char *part; !pool->failed && (part = strsep(&rest, ", "));) {
		credential = (char *)after_prefix(part, "Credential=") ?: credential;
		names = (char *)after_prefix(part, "SignedHeaders=") ?: names;
	}
	return credential && names && read_credential(credential, sigv4) &&
	       read_names(pool, names, &sigv4->headers);
}

bool sigv4_is_for_s3(const struct sigv4 *sigv4)
{
	return same(sigv4->service, "s3") || same(sigv4->service, "s3express") ||
	       after_prefix(sigv4->service, "s3-");
}

/* Without empty and dotted segments, and with its escapes escaped again. */
static void put_normal_path(struct pool *pool, const char *path, struct text *out)
{
	struct strings segments = { 0 };
	char *rest = (char *)pool_string(pool, path);
	for (const char *segment; !pool->failed && (segment = strsep(&rest, "/"));)
		if (same(segment, ".."))
			segments.count = excess(segments.count, 1);
		else if (segment[0] && !same(segment, "."))
			strings_add(pool, &segments, segment);
	for (size_t i = 0; i < segments.count; i++) {
		text_put(out, "/");
		percent_encode(segments.items[i], strlen(segments.items[i]), out);
	}
	if (segments.count == 0 || ends_with(path, "/"))
		text_put(out, "/");
}

static void put_encoded_once(const char *text, struct text *out)
{
	AUTO_TEXT struct text spaced = { 0 }, plain = { 0 };
	text_put_replacing(&spaced, text, "+", " ", SIZE_MAX);
	percent_decode(text_string(&spaced), spaced.size, &plain);
	percent_encode(text_string(&plain), plain.size, out);
	out->failed |= spaced.failed || plain.failed;
}

/* Until they are sorted, a space stands for "=", so that a name goes before a longer one. */
static void put_query(struct pool *pool, const char *query, struct text *out)
{
	struct strings pairs = { 0 };
	char *rest = (char *)pool_string(pool, query);
	for (char *value; !pool->failed && (value = strsep(&rest, "&"));) {
		if (!value[0])
			continue;
		AUTO_TEXT struct text pair = { 0 };
		put_encoded_once(strsep(&value, "="), &pair);
		text_put(&pair, " ");
		put_encoded_once(value ?: "", &pair);
		strings_add(pool, &pairs, pool_text(pool, &pair));
	}
	strings_sort(&pairs);
	for (size_t i = 0; i < pairs.count; i++) {
		text_put(out, i > 0 ? "&" : "");
		text_put_replacing(out, pairs.items[i], " ", "=", 1);
	}
}

static void put_squeezed(const char *value, struct text *out)
{
	for (size_t size; *(value += strspn(value, " \t")); value += size) {
		size = strcspn(value, " \t");
		text_add(out, value, size);
		text_put(out, value[size + strspn(value + size, " \t")] ? " " : "");
	}
}

/* Returns false if the request has no such header. */
static bool put_header(const struct sigv4_request *request, const char *name, struct text *out)
{
	if (is_host(name) && request->authority) {
		text_printf(out, "%s:%s\n", name, request->authority);
		return true;
	}
	size_t count = 0;
	for (size_t i = 0; i < request->fields->count; i++) {
		const struct field *field = &request->fields->items[i];
		if (strcasecmp(field->name, is_host(name) ? "host" : name) != 0)
			continue;
		text_put(out, count == 0 ? name : "");
		text_put(out, count++ == 0 ? ":" : ",");
		put_squeezed(field->value, out);
	}
	text_put(out, count > 0 ? "\n" : "");
	return count > 0;
}

static void put_canonical(struct pool *pool, const struct sigv4 *sigv4,
			  const struct sigv4_request *request, struct text *names, struct text *out)
{
	size_t path_size = strcspn(request->target, "?");
	text_printf(out, "%s\n", request->method);
	if (sigv4_is_for_s3(sigv4))
		text_add(out, request->target, path_size);
	else
		put_normal_path(pool, pool_copy(pool, request->target, path_size), out);
	text_put(out, "\n");
	put_query(pool, after_prefix(request->target + path_size, "?") ?: "", out);
	text_put(out, "\n");
	for (size_t i = 0; i < sigv4->headers.count; i++)
		if (put_header(request, sigv4->headers.items[i], out))
			text_printf(names, "%s%s", names->size > 0 ? ";" : "",
				    sigv4->headers.items[i]);
	text_printf(out, "\n%s\n%s", text_string(names), request->payload_hash);
	out->failed |= names->failed;
}

static struct sigv4_hex as_hex(const unsigned char *digest)
{
	struct sigv4_hex hex;
	for (size_t i = 0; i < SHA256_DIGEST_LENGTH; i++)
		snprintf(hex.text + 2 * i, 3, "%02x", digest[i]);
	return hex;
}

struct sigv4_hex sigv4_hash(struct pool *pool, const struct text *bytes)
{
	unsigned char digest[SHA256_DIGEST_LENGTH] = { 0 };
	pool->failed |= bytes->failed ||
			!SHA256((const unsigned char *)text_string(bytes), bytes->size, digest);
	return as_hex(digest);
}

const char *sigv4_sign(struct pool *pool, const struct sigv4 *sigv4,
		       const struct sigv4_request *request, const char *secret_key)
{
	AUTO_TEXT struct text canonical = { 0 }, names = { 0 };
	put_canonical(pool, sigv4, request, &names, &canonical);
	const char *scope =
		pool_printf(pool, "%s/%s/%s/" SCOPE_END, sigv4->day, sigv4->region, sigv4->service);
	const char *steps[] = {
		sigv4->day,
		sigv4->region,
		sigv4->service,
		SCOPE_END,
		pool_printf(pool, SIGV4_ALGORITHM "\n%s\n%s\n%s", request->time, scope,
			    sigv4_hash(pool, &canonical).text),
	};

	/* Each step's result is the key of the next. */
	unsigned char results[COUNT_OF(steps)][SHA256_DIGEST_LENGTH] = { 0 };
	const char *first = pool_printf(pool, "AWS4%s", secret_key);
	for (size_t i = 0; i < COUNT_OF(steps); i++)
		pool->failed |=
			!HMAC(EVP_sha256(), i > 0 ? results[i - 1] : (const void *)first,
			      i > 0 ? SHA256_DIGEST_LENGTH : (int)strlen(first),
			      (const unsigned char *)steps[i], strlen(steps[i]), results[i], NULL);
	return pool_printf(pool,
			   SIGV4_ALGORITHM " Credential=%s/%s, SignedHeaders=%s, Signature=%s",
			   sigv4->key_id, scope, text_string(&names),
			   as_hex(results[COUNT_OF(steps) - 1]).text);
}
