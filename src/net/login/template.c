#include "net/login/template.h"

/* Or NULL. */
static const char *member_name(const json_t *slot)
{
	const json_t *text = json_is_array(slot) ? json_array_get(slot, 0) : slot;
	return after_prefix(json_string_value(text) ?: "", "$");
}

static json_t *join_words(const json_t *list)
{
	AUTO_TEXT struct text text = { 0 };
	for (size_t i = 0; i < json_array_size(list); i++)
		text_printf(&text, "%s%s", i > 0 ? " " : "",
			    json_string_value(json_array_get(list, i)) ?: "");
	return json_string(text_string(&text));
}

static json_t *split_words(const char *text)
{
	json_t *list = json_array();
	for (size_t size; *(text += strspn(text, " ")); text += size)
		json_array_append_new(list, json_stringn(text, size = strcspn(text, " ")));
	return list;
}

void template_read(json_t *template, const json_t *file, json_t *members)
{
	const char *key;
	json_t *slot;
	json_object_foreach (template, key, slot) {
		json_t *value = json_object_get(file, key);
		const char *name = member_name(slot);
		if (json_is_object(slot))
			template_read(slot, value, members);
		else if (name && json_is_array(slot))
			json_object_set_new(members, name, join_words(value));
		else if (name && json_is_string(value))
			json_object_set(members, name, value);
	}
}

/* NULL if it has none. */
static json_t *value_of(json_t *slot, const json_t *members)
{
	const char *name = member_name(slot);
	if (!name)
		return json_is_null(slot) ? NULL : json_incref(slot);
	return json_is_array(slot) ? split_words(json_text(members, name))
				   : json_incref(json_object_get(members, name));
}

void template_fill(json_t *template, const json_t *members, enum template_mode mode, json_t *file)
{
	const char *key;
	json_t *slot;
	json_object_foreach (template, key, slot) {
		json_t *old = json_object_get(file, key);
		bool may_set = !old || mode != TEMPLATE_DEFAULTS;
		if (json_is_object(slot)) {
			if (may_set && !json_is_object(old))
				json_object_set_new(file, key, json_object());
			template_fill(slot, members, mode, json_object_get(file, key));
		} else if (may_set && (!json_is_null(slot) || mode == TEMPLATE_MOVE)) {
			json_t *value = value_of(slot, members);
			if (value)
				json_object_set_new(file, key, value);
			else
				json_object_del(file, key);
		}
	}
}

void template_erase(json_t *template, json_t *file)
{
	const char *key;
	json_t *slot;
	json_object_foreach (template, key, slot) {
		json_t *value = json_object_get(file, key);
		template_erase(slot, value);
		if (json_is_object(slot) ? json_object_size(value) == 0
					 : !json_is_null(slot) || json_is_null(value))
			json_object_del(file, key);
	}
}
