#include "base/json.h"

json_t *json_printable(const char *string)
{
	if (!string)
		return json_null();
	AUTO_TEXT struct text text = { 0 };
	text_put_printable(&text, string);
	return text.failed ? NULL : json_string(text_string(&text));
}

json_t *json_unicode_bytes(const char *bytes, size_t size)
{
	AUTO_TEXT struct text text = { 0 };
	text_add_unicode(&text, bytes, size);
	return json_string(text_string(&text));
}

json_t *json_unicode(const char *string)
{
	return json_unicode_bytes(string, strlen(string));
}

json_t *json_printable_list(const struct strings *list)
{
	json_t *array = json_array();
	for (size_t i = 0; i < list->count; i++)
		json_array_append_new(array, json_printable(list->items[i]));
	return array;
}

const char *json_text(const json_t *object, const char *name)
{
	return json_string_value(json_object_get(object, name)) ?: "";
}

long long json_whole(const json_t *object, const char *name)
{
	return json_integer_value(json_object_get(object, name));
}
