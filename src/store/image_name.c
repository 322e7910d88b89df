#include "store/image_name.h"

#include <ctype.h>
#include <stdlib.h>

#define DIGITS "0123456789"
#define LOWER "abcdefghijklmnopqrstuvwxyz" DIGITS
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

bool digest_is_valid(const char *text)
{
	const char *digits = after_prefix(text, DIGEST_PREFIX);
	return digits && strspn(digits, DIGITS "abcdef") == DIGEST_DIGITS && !digits[DIGEST_DIGITS];
}

static bool is_tag(const char *tag)
{
	size_t size = strspn(tag, LOWER UPPER "_.-");
	return size > 0 && size <= IMAGE_TAG_BYTES_MAX && !tag[size] && !strchr(".-", tag[0]);
}

/* Words with one separator between each two. Any run of dashes is one, and so is "__". */
static bool are_words(const char *at, const char *separators, const char **end)
{
	for (size_t size; (size = strspn(at, LOWER)) > 0;) {
		*end = at += size;
		if (!*at || !strchr(separators, *at))
			return true;
		at += *at == '-' ? strspn(at, "-") : after_prefix(at, "__") ? 2 : 1;
	}
	return false;
}

static bool is_registry(const char *text)
{
	const char *at = text;
	if (text[0] == '[') {
		at += 1 + strspn(at + 1, DIGITS "abcdef:");
		if (*at++ != ']')
			return false;
	} else if (!are_words(text, ".-", &at)) {
		return false;
	}
	if (*at != ':')
		return !*at;
	size_t size = strspn(++at, DIGITS);
	return size > 0 && size <= 5 && !at[size] && at[0] != '0' &&
	       strtoul(at, NULL, 10) <= UINT16_MAX;
}

/* Ends `text` at `mark`, which may be NULL, and returns what followed. */
static const char *cut(char *mark)
{
	if (mark)
		*mark++ = '\0';
	return mark;
}

/* The first part names a registry if it could not be a part of a repository's name. */
static void split_registry(struct pool *pool, char *text, struct image_name *name)
{
	size_t size = strcspn(text, "/");
	name->registry = IMAGE_DEFAULT_REGISTRY;
	name->repository = text;
	if (text[size] && (strcspn(text, ".:") < size || after_prefix(text, "localhost/"))) {
		name->repository = cut(text + size);
		for (size_t i = 0; i < size; i++)
			text[i] = (char)tolower((unsigned char)text[i]);
		if (!same(text, "index." IMAGE_DEFAULT_REGISTRY))
			name->registry = text;
	}
	if (same(name->registry, IMAGE_DEFAULT_REGISTRY) && !strchr(name->repository, '/'))
		name->repository = pool_printf(pool, "library/%s", name->repository);
}

int image_name_parse(struct pool *pool, const char *typed, struct image_name *name,
		     struct error *err)
{
	char *text = (char *)pool_string(pool, after_prefix(typed, "docker://") ?: typed);
	if (pool_check(pool, err) < 0)
		return err->code;
	if (strstr(text, "://"))
		return refuse(err, "an image's name is not a URL: leave out the part up to '://'");
	const char *digest = cut(strchr(text, '@')), *end;
	const char *tag = cut(strchr(strrchr(text, '/') ?: text, ':'));
	split_registry(pool, text, name);

	if (digest && !digest_is_valid(digest))
		return refuse(err, "after '@' must come 'sha256:' and 64 digits from 0-9 and a-f");
	if (tag && !is_tag(tag))
		return refuse(
			err,
			"a tag is 1 to %d letters, digits, '_', '.' and '-', and begins with neither of the last two",
			IMAGE_TAG_BYTES_MAX);
	if (!is_registry(name->registry))
		return refuse(err, "the registry must be HOST or HOST:PORT");
	if (!are_words(name->repository, "._-/", &end) || *end)
		return refuse(
			err,
			"an image's name is lower-case letters and digits, parted by '/', '.', '_' or '-'");
	if (strlen(name->registry) + 1 + strlen(name->repository) > IMAGE_NAME_BYTES_MAX)
		return refuse(err, "an image's name has at most %d bytes", IMAGE_NAME_BYTES_MAX);

	name->version = digest ?: tag ?: "latest";
	name->full = pool_printf(pool, "%s/%s%c%s", name->registry, name->repository,
				 digest ? '@' : ':', name->version);
	return pool_check(pool, err);
}
