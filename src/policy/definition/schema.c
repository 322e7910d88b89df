#include "policy/definition/schema.h"

#include "policy/definition/parse.h"

#define NUMBER "([0-9]+(\\.[0-9]+)?|\\.[0-9]+)"
#define SIZE NUMBER " *([KkMmGgTt][Ii]?)?[Bb]?"
#define TIME_UNIT "([DdHhMmSs]|[Mm][Ss]|[Mm][Ii][Nn]|[Ss][Ee][Cc])"

static const char *const PATTERNS[] = {
	[UNIT_BYTES] = "^(none|" SIZE ")$",
	[UNIT_RATE] = "^(none|" SIZE "(/s)?)$",
	[UNIT_MILLISECONDS] = "^(none|" NUMBER "|(" NUMBER " *" TIME_UNIT ")+)$",
	[UNIT_COUNT] = "^(none|[0-9]+)$",
	[UNIT_THOUSANDTHS] = "^(none|" NUMBER ")$",
};

/* To hutch every scalar is text, so `3000` and `true` do where a string does. */
static json_t *scalar_schema(void)
{
	return json_pack("{s[sss] si}", "type", "string", "number", "boolean", "minLength", 1);
}

static json_t *list_schema(const struct option_spec *option)
{
	json_t *forms = json_pack("[o {ss so} {ss}]", scalar_schema(), "type", "array", "items",
				  scalar_schema(), "type", "null");
	if (option->value == VALUE_PAIR)
		json_array_append_new(forms, json_pack("{ss s{s[ssss]}}", "type", "object",
						       "additionalProperties", "type", "string",
						       "number", "boolean", "null"));
	return json_pack("{so}", "anyOf", forms);
}

static json_t *option_schema(const struct option_spec *option)
{
	if (!option->argument)
		return json_pack("{ss}", "type", "boolean");
	if (option->effect == EFFECT_BY_AMOUNT)
		return json_pack("{s[ss] ss si}", "type", "string",
				 option->unit == UNIT_COUNT ? "integer" : "number", "pattern",
				 PATTERNS[option->unit], "exclusiveMinimum", 0);
	return option->is_list ? list_schema(option) : scalar_schema();
}

json_t *definition_schema(void)
{
	json_t *keys = json_pack("{s{ss si}}", "version", "description", "of this format", "const",
				 DEFINITION_FORMAT_VERSION);
	for (const struct option_spec *option = OPTIONS; option->name; option++) {
		if (option->is_flag_only)
			continue;
		json_t *schema =
			json_pack("{so}", "description",
				  json_sprintf("%s%s%s", option->argument ?: "",
					       option->argument ? ": " : "", option->help));
		json_object_update_new(schema, option_schema(option));
		json_object_set_new(keys, option->name, schema);
	}
	return json_pack("{ss ss s[ss] sb so}", "$schema",
			 "http://json-schema.org/draft-07/schema#", "title", "hutch.yaml", "type",
			 "object", "null", "additionalProperties", false, "properties", keys);
}
