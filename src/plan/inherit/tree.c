#include "plan/inherit/tree.h"

#include <fnmatch.h>

#include "workspace/blank.h"

struct place {
	const char *path; /* dotted */
	struct blank_place member;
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

/* Returns false if nothing of use is left. A file that it refers to would be missing inside. */
static bool filter_string(struct pool *pool, json_t *string, const struct blank_place *place)
{
	AUTO_TEXT struct text rest = { 0 };
	const char *was = json_string_value(string);
	if (!strstr(was, "{file:") && !blank_setting(place, was, &rest))
		return true;
	pool->failed |= json_string_set(string, text_string(&rest)) < 0 || rest.failed;
	return rest.size > 0 && !place->is_variable;
}

static bool filter(struct pool *pool, json_t *value, const struct strings *keys, struct place place)
{
	const char *name;
	json_t *member;
	void *next;
	size_t i;
	bool has_variables = place.member.is_variable || blank_names_secrets(place.member.key);
	json_object_foreach_safe(value, next, name, member)
	{
		bool is_top = !place.path;
		struct place inner = { is_top ? name : pool_printf(pool, "%s.%s", place.path, name),
				       { .key = name, .is_variable = has_variables } };
		if (is_named(keys, "-", inner.path) ||
		    (is_top && is_named(keys, "", NULL) && !is_named(keys, "", name)) ||
		    (!is_named(keys, "+", inner.path) && !filter(pool, member, keys, inner)))
			json_object_del(value, name);
	}
	json_array_foreach(value, i, member)
	{
		place.member.flag = json_string_value(json_array_get(value, i - 1));
		filter(pool, member, keys, place);
	}
	return !json_is_string(value) || filter_string(pool, value, &place.member);
}

void settings_filter(struct pool *pool, json_t *settings, const struct strings *keys)
{
	filter(pool, settings, keys, (struct place){ .member.key = "" });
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
