#include "plan/inherit/tree.h"

#include <fnmatch.h>

#include "workspace/blank.h"

#define PROJECT_KEY "@project"

struct place {
	const char *path; /* dotted */
	bool is_taken;    /* as against being on the way to what a key names */
	struct blank_place member;
};

static bool has_sign(const char *key)
{
	return key[0] == '+' || key[0] == '-';
}

static bool is_named(struct settings_filter *in, const char *sign, const char *path)
{
	bool is_found = false;
	for (size_t i = 0; i < in->keys.count; i++) {
		const char *key = in->keys.items[i], *pattern = after_prefix(key, sign);
		if (pattern && (sign[0] || !has_sign(key)) && fnmatch(pattern, path, 0) == 0) {
			strings_add_new(in->pool, &in->used_keys, key);
			is_found = true;
		}
	}
	return is_found;
}

static bool is_on_the_way(const struct settings_filter *in, const char *path)
{
	for (size_t i = 0; i < in->keys.count; i++)
		if (after_prefix(after_prefix(in->keys.items[i], path) ?: "", "."))
			return true;
	return false;
}

/* Returns false if nothing of use is left. A file that it refers to would be missing inside. */
static bool filter_string(struct settings_filter *in, json_t *string, const struct place *place)
{
	AUTO_TEXT struct text rest = { 0 };
	const char *was = json_string_value(string);
	bool is_whole = !strstr(was, "{file:") && !blank_setting(&place->member, was, &rest);
	if (!is_whole) {
		strings_add(in->pool, &in->left_out, place->path);
		in->pool->failed |= json_string_set(string, text_string(&rest)) < 0 || rest.failed;
	}
	if (same(place->member.key, "command"))
		strings_add(in->pool, &in->commands,
			    pool_string(in->pool, json_string_value(string)));
	return is_whole || (rest.size > 0 && !place->member.is_variable);
}

static bool filter(struct settings_filter *in, json_t *value, struct place place);

static bool filter_member(struct settings_filter *in, json_t *member, struct place place)
{
	place.is_taken |= is_named(in, "", place.path);
	if (is_named(in, "-", place.path))
		return false;
	if (place.is_taken)
		return is_named(in, "+", place.path) || filter(in, member, place);
	return json_is_object(member) && is_on_the_way(in, place.path) &&
	       filter(in, member, place) && json_object_size(member) > 0;
}

static bool filter(struct settings_filter *in, json_t *value, struct place place)
{
	const char *name;
	json_t *member;
	void *next;
	size_t i;
	bool has_variables = place.member.is_variable || blank_names_secrets(place.member.key);
	json_object_foreach_safe(value, next, name, member)
	{
		const char *part = strings_have(&in->projects, name) ? PROJECT_KEY : name;
		struct place inner = { pool_printf(in->pool, "%s%s%s", place.path,
						   place.path[0] ? "." : "", part),
				       place.is_taken,
				       { .key = name, .is_variable = has_variables } };
		if (same(name, "args"))
			inner.member.program = json_string_value(json_object_get(value, "command"));
		if (!filter_member(in, member, inner))
			json_object_del(value, name);
	}
	json_array_foreach(value, i, member)
	{
		place.member.flag = json_string_value(json_array_get(value, i - 1));
		if (i == 1 && !place.member.program)
			place.member.program = place.member.flag;
		filter(in, member, place);
	}
	return !json_is_string(value) || filter_string(in, value, &place);
}

void settings_filter(struct settings_filter *in, json_t *settings)
{
	bool takes_all = true;
	for (size_t i = 0; i < in->keys.count; i++)
		takes_all &= has_sign(in->keys.items[i]);
	filter(in, settings, (struct place){ "", takes_all, .member.key = "" });
}

/* The array's size if it has no such item. */
static size_t find_item(const json_t *array, const json_t *item)
{
	size_t i = 0;
	while (i < json_array_size(array) && !json_equal(json_array_get(array, i), item))
		i++;
	return i;
}

/* The words of a command make no sense in part. */
static bool are_lists(const char *name, const json_t *a, const json_t *b)
{
	return json_is_array(a) && json_is_array(b) && !blank_names_command(name);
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
