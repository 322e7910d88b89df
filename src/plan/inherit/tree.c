#include "plan/inherit/tree.h"

#include <fnmatch.h>
#include <stdlib.h>

#include "workspace/blank.h"

#define DIGITS "0123456789"
#define ALPHANUMERICS DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define RANDOM_BYTES_MIN 20

/* Objects in which any name may be a secret's. */
static const char *const VARIABLES[] = { "env", "environment",  "headers", "http_headers",
					 "set", "query_params", NULL };

/* Arrays that are the words of one command, which make no sense in part. */
static const char *const COMMANDS[] = { "args", "command", "notify", NULL };

struct place {
	const char *path; /* dotted */
	const char *name; /* of the member, or of the flag before an argument */
	bool is_variable;
	bool is_address; /* a URL or an argument, where a token may stand with no name */
};

static bool is_named(const struct strings *keys, const char *sign, const char *path)
{
	for (size_t i = 0; i < keys->count; i++) {
		const char *pattern = after_prefix(keys->items[i], sign);
		if (pattern && (sign[0] || !strchr("+-", pattern[0])) &&
		    (!path || fnmatch(pattern, path, 0) == 0))
			return true;
	}
	return false;
}

/* Leaves out each long run of letters and digits, unless it pins a version, as in sha256:HEX. */
static void put_without_random(struct text *out, const char *string)
{
	for (const char *at = string; *at;) {
		size_t size = strspn(at, ALPHANUMERICS) ?: 1, letters = 0;
		while (letters < size && !strchr(DIGITS, at[letters]))
			letters++;
		if (size < RANDOM_BYTES_MIN || letters == size ||
		    (at > string && strchr(":@#", at[-1])))
			text_add(out, at, size);
		at += size;
	}
}

/* Returns false if nothing of use is left. A file that it refers to would be missing inside. */
static bool filter_string(struct pool *pool, json_t *string, struct place place)
{
	AUTO_TEXT struct text blanked = { 0 }, rest = { 0 };
	const char *was = json_string_value(string), *holder = place.is_variable ? "env" : "";
	json_t *asked = json_pack("{s{sO}}", holder, place.name, string);
	char *text = json_dumps(asked, JSON_COMPACT);
	json_decref(asked);
	if (text)
		blank_settings(text, strlen(text), &blanked);
	pool->failed |= !text || blanked.failed;
	free(text);

	json_t *answer = json_loads(text_string(&blanked), 0, NULL);
	json_t *member = json_object_iter_value(json_object_iter(json_object_get(answer, holder)));
	const char *left = strstr(was, "{file:") ? NULL : json_string_value(member);
	if (place.is_address)
		put_without_random(&rest, left ?: "");
	else
		text_put(&rest, left ?: "");
	json_decref(answer);
	if (same(was, text_string(&rest)))
		return true;
	pool->failed |= json_string_set(string, text_string(&rest)) < 0 || rest.failed;
	return rest.size > 0 && !place.is_variable;
}

static bool filter(struct pool *pool, json_t *value, const struct strings *keys, struct place place)
{
	const char *name;
	json_t *member;
	void *next;
	size_t i;
	json_object_foreach_safe(value, next, name, member)
	{
		bool is_top = !place.path;
		struct place inner = { is_top ? name : pool_printf(pool, "%s.%s", place.path, name),
				       name, place.is_variable || listed(VARIABLES, place.name),
				       listed(COMMANDS, name) ? json_is_array(member)
							      : strcasestr(name, "url") != NULL };
		if (is_named(keys, "-", inner.path) ||
		    (is_top && is_named(keys, "", NULL) && !is_named(keys, "", name)) ||
		    (!is_named(keys, "+", inner.path) && !filter(pool, member, keys, inner)))
			json_object_del(value, name);
	}
	json_array_foreach(value, i, member)
	{
		struct place inner = place;
		const char *flag = json_string_value(json_array_get(value, i - 1));
		if (flag && after_prefix(flag, "--") && !strchr(flag, '='))
			inner.name = flag;
		filter(pool, member, keys, inner);
	}
	return !json_is_string(value) || filter_string(pool, value, place);
}

void settings_filter(struct pool *pool, json_t *settings, const struct strings *keys)
{
	filter(pool, settings, keys, (struct place){ .name = "" });
}

/* The array's size if it has no such item. */
static size_t find_item(const json_t *array, const json_t *item)
{
	size_t i = 0;
	while (i < json_array_size(array) && !json_equal(json_array_get(array, i), item))
		i++;
	return i;
}

static bool are_lists(const char *name, const json_t *a, const json_t *b)
{
	return json_is_array(a) && json_is_array(b) && !listed(COMMANDS, name);
}

void settings_merge(struct pool *pool, json_t *settings, json_t *over)
{
	const char *name;
	json_t *value, *item;
	size_t i;
	json_object_foreach (over, name, value) {
		json_t *old = json_object_get(settings, name);
		if (json_is_object(old) && json_is_object(value)) {
			settings_merge(pool, old, value);
		} else if (are_lists(name, old, value)) {
			json_array_foreach(value, i,
					   item) if (find_item(old, item) == json_array_size(old))
				pool->failed |= json_array_append(old, item) < 0;
		} else {
			pool->failed |=
				json_object_set_new(settings, name, json_deep_copy(value)) < 0;
		}
	}
}

void settings_unmerge(json_t *settings, json_t *over)
{
	const char *name;
	json_t *value, *item;
	size_t i;
	json_object_foreach (over, name, value) {
		json_t *old = json_object_get(settings, name);
		if (json_equal(old, value))
			json_object_del(settings, name);
		else if (are_lists(name, old, value))
			json_array_foreach(value, i, item)
				json_array_remove(old, find_item(old, item));
		else if (json_is_object(old))
			settings_unmerge(old, value);
	}
}
