/*
 * libyaml's events are read by a parser of fixed depth, which follows no alias, so the work is in
 * proportion to the file. Every scalar is text: YAML's guesses at types play no part.
 */
#include "policy/definition/parse.h"

#include <strings.h>
#include <yaml.h>

#include "policy/definition/variables.h"

#define NO_BREAK_SPACE "\xc2\xa0"

struct reader {
	yaml_parser_t parser;
	yaml_event_t event;
	struct pool *pool;
	const char *name, *text;
	struct setting_list *settings;
	struct strings keys;
	struct error *err;
};

static const char *origin_at(struct reader *in, size_t line_from_0)
{
	return pool_printf(in->pool, "%s:%zu", in->name, line_from_0 + 1);
}

static const char *origin(struct reader *in)
{
	return origin_at(in, in->event.start_mark.line);
}

/* From 0, as libyaml counts them. */
static size_t line_at(const struct reader *in, size_t offset)
{
	size_t line = 0;
	for (size_t i = 0; i < offset && in->text[i]; i++)
		line += in->text[i] == '\n';
	return line;
}

/* libyaml's marks count characters. */
static const char *text_at(const struct reader *in, yaml_mark_t mark)
{
	const char *at = in->text;
	for (size_t i = 0; i < mark.index && *at; i++)
		for (at++; (*at & 0xc0) == 0x80;)
			at++;
	return at;
}

static int refuse_unquoted(struct reader *in, yaml_mark_t mark)
{
	const char *word = text_at(in, mark);
	if (after_prefix(word, "```"))
		return refuse(in->err, "%s: this is a Markdown fence. Remove it",
			      origin_at(in, mark.line));
	int size = (int)min_u64(strcspn(word, " \t\r\n,]}"), 100);
	return refuse(in->err, "%s: YAML %s. Put the value in quotes: '%.*s'",
		      origin_at(in, mark.line),
		      word[0] == '*' ? "takes an unquoted * for the start of an alias"
				     : pool_printf(in->pool, "lets no unquoted value begin with %c",
						   word[0]),
		      size, word);
}

static int refuse_syntax(struct reader *in)
{
	const yaml_parser_t *parser = &in->parser;
	if (parser->error == YAML_MEMORY_ERROR)
		return fail(in->err, -ENOMEM, "read %s", in->name);
	if (parser->error == YAML_READER_ERROR)
		return refuse(in->err, "%s: %s. Save the file as plain UTF-8 text",
			      origin_at(in, line_at(in, parser->problem_offset)), parser->problem);

	char first = *text_at(in, parser->context_mark);
	if (parser->error == YAML_SCANNER_ERROR && parser->context && first &&
	    strchr("*@`%", first))
		return refuse_unquoted(in, parser->context_mark);

	refuse(in->err, "%s: this is not valid YAML: %s", origin_at(in, parser->problem_mark.line),
	       parser->problem);
	char last = *text_at(in, parser->problem_mark);
	if (last == '\t')
		return error_advise(in->err, "Indent with spaces, not tabs");
	if (last == ':')
		return error_advise(in->err,
				    "Check the indentation, and quote a value that has ': '");
	if (parser->context && parser->context_mark.line != parser->problem_mark.line)
		return error_advise(in->err, "The cause may be on line %zu",
				    parser->context_mark.line + 1);
	return in->err->code;
}

static bool is_marked(const yaml_event_t *event)
{
	if (event->type == YAML_SCALAR_EVENT)
		return event->data.scalar.anchor || event->data.scalar.tag;
	if (event->type == YAML_SEQUENCE_START_EVENT)
		return event->data.sequence_start.anchor || event->data.sequence_start.tag;
	return event->type == YAML_MAPPING_START_EVENT &&
	       (event->data.mapping_start.anchor || event->data.mapping_start.tag);
}

/* Returns the next event's type, or a negative errno. */
static int next(struct reader *in)
{
	yaml_event_delete(&in->event);
	if (!yaml_parser_parse(&in->parser, &in->event))
		return refuse_syntax(in);
	if (in->event.type == YAML_ALIAS_EVENT)
		return refuse_unquoted(in, in->event.start_mark);
	if (is_marked(&in->event))
		return refuse(in->err,
			      "%s: anchors and tags are not supported. Put a value that begins "
			      "with & or ! in quotes",
			      origin(in));
	if (in->event.type == YAML_SCALAR_EVENT &&
	    memchr(in->event.data.scalar.value, '\0', in->event.data.scalar.length))
		return refuse(in->err, "%s: a value can't hold a NUL", origin(in));
	return (int)in->event.type;
}

static const char *scalar(struct reader *in)
{
	return pool_string(in->pool, (const char *)in->event.data.scalar.value);
}

static bool is_null(const struct reader *in)
{
	return in->event.type == YAML_SCALAR_EVENT &&
	       in->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
	       listed((const char *const[]){ "", "~", "null", "Null", "NULL", NULL },
		      (const char *)in->event.data.scalar.value);
}

bool definition_has_control(const char *value, const char *allowed)
{
	for (const unsigned char *at = (const unsigned char *)value; *at; at++)
		if ((*at < ' ' || *at == 0x7f) && !strchr(allowed, *at))
			return true;
	return false;
}

static int check_value(const struct setting *setting, struct error *err)
{
	bool follows_url = same(setting->option->name, "secret") &&
			   after_prefix(setting->value + strcspn(setting->value, "@"),
					VARIABLES_BASE_URL_MARK);
	if (setting->is_off || follows_url || same(setting->option->name, "profile"))
		return 0;
	struct policy trial = { 0 };
	int status = options_apply(&trial, setting, err);
	policy_free(&trial);
	return status;
}

static int add(struct reader *in, struct setting setting)
{
	const struct option_spec *option = setting.option;
	bool has_lines = option->value == VALUE_SCRIPT || option->value == VALUE_PAIR;
	setting.origin = origin(in);
	setting.source = SETTING_FROM_FILE;
	if (in->settings->count == DEFINITION_SETTINGS_MAX)
		return refuse(in->err, "%s: there are more than %d values", setting.origin,
			      DEFINITION_SETTINGS_MAX);
	if (definition_has_control(setting.value, has_lines ? "\n\t" : ""))
		return refuse(in->err, "%s: %s: the value has a line break or a control character",
			      setting.origin, option->name);
	if (check_value(&setting, in->err) < 0)
		return in->err->code;
	setting_list_add(in->pool, in->settings, setting);
	return 0;
}

static int read_switch(struct reader *in, const struct option_spec *option)
{
	static const char *const WORDS[] = { "true", "false", "yes", "no", "on", "off" };
	for (size_t i = 0; in->event.type == YAML_SCALAR_EVENT && i < COUNT_OF(WORDS); i++)
		if (strcasecmp(WORDS[i], scalar(in)) == 0)
			return add(in, (struct setting){ option, "", .is_off = i % 2 });
	return refuse(in->err, "%s: %s takes true or false", origin(in), option->name);
}

static int read_one(struct reader *in, const struct option_spec *option)
{
	if (in->event.type != YAML_SCALAR_EVENT && !option->is_list)
		return refuse(in->err, "%s: %s takes one value, not a list or a mapping",
			      origin(in), option->name);
	if (in->event.type != YAML_SCALAR_EVENT)
		return refuse(in->err,
			      "%s: %s takes a list of plain values. Put a value that has ': ', or "
			      "begins with [ or {, in quotes",
			      origin(in), option->name);
	const char *value = scalar(in);
	if (is_null(in) || !value[0])
		return refuse(in->err, "%s: %s needs a value: %s%s", origin(in), option->name,
			      option->argument,
			      same(value, "~") ? ". To YAML, an unquoted ~ means nothing" : "");
	return add(in, (struct setting){ option, value });
}

static int read_list(struct reader *in, const struct option_spec *option)
{
	for (int type; (type = next(in)) != YAML_SEQUENCE_END_EVENT;)
		if (type < 0 || read_one(in, option) < 0)
			return in->err->code;
	return 0;
}

/* A name with no value stands by itself, as in `--env NAME`. */
static int read_pairs(struct reader *in, const struct option_spec *option)
{
	struct strings names = { 0 };
	for (int type; (type = next(in)) != YAML_MAPPING_END_EVENT;) {
		const char *name = type == YAML_SCALAR_EVENT ? scalar(in) : NULL;
		if (type < 0 || (name && (type = next(in)) < 0))
			return type;
		if (type != YAML_SCALAR_EVENT || !name || !name[0] || strchr(name, '='))
			return refuse(in->err, "%s: %s: write 'NAME: VALUE', with one plain value",
				      origin(in), option->name);
		if (!strings_add_new(in->pool, &names, name))
			return refuse(in->err, "%s: %s: %.64s is given twice", origin(in),
				      option->name, name);
		const char *pair =
			is_null(in) ? name : pool_printf(in->pool, "%s=%s", name, scalar(in));
		if (add(in, (struct setting){ option, pair }) < 0)
			return in->err->code;
	}
	return 0;
}

static int read_version(struct reader *in)
{
	if (in->event.type == YAML_SCALAR_EVENT &&
	    same(scalar(in), pool_printf(in->pool, "%d", DEFINITION_FORMAT_VERSION)))
		return 0;
	return refuse(in->err, "%s: this hutch reads only version %d of the format", origin(in),
		      DEFINITION_FORMAT_VERSION);
}

static int refuse_key(struct reader *in, const char *key)
{
	const char *meant = option_suggest(key + strspn(key, "-"), "version");
	refuse(in->err, "%s: unknown key '%.64s'", origin(in), key);
	if (option_find(key))
		return error_advise(in->err, "One definition can't include another; use a profile");
	if (meant && !(option_find(meant) && option_find(meant)->is_flag_only))
		return error_advise(in->err, "Did you mean '%s'?", meant);
	return error_advise(in->err, "The keys are the options that 'hutch run --help' lists");
}

static int read_entry(struct reader *in)
{
	if (in->event.type != YAML_SCALAR_EVENT)
		return refuse(in->err, "%s: a key must be the name of an option", origin(in));
	const char *key = scalar(in);
	const struct option_spec *option = option_find(key);
	if (option ? option->is_flag_only : !same(key, "version"))
		return refuse_key(in, key);
	if (!strings_add_new(in->pool, &in->keys, key))
		return refuse(in->err, "%s: %s is given twice. Keep one", origin(in), key);

	int type = next(in);
	if (type < 0)
		return type;
	if (!option)
		return read_version(in);
	if (!option->argument)
		return read_switch(in, option);
	if (option->is_list && type == YAML_SEQUENCE_START_EVENT)
		return read_list(in, option);
	if (option->value == VALUE_PAIR && type == YAML_MAPPING_START_EVENT)
		return read_pairs(in, option);

	/* What is left of a list whose items are all commented out. */
	if (option->is_list && is_null(in) && !same(scalar(in), "~"))
		return 0;
	return read_one(in, option);
}

static int read_document(struct reader *in)
{
	int type = next(in);
	if (type < 0)
		return type;
	if (is_null(in))
		return 0;
	if (type != YAML_MAPPING_START_EVENT)
		return refuse(in->err,
			      "%s: expected lines of 'key: value', with a space after the colon",
			      origin(in));
	while ((type = next(in)) != YAML_MAPPING_END_EVENT)
		if (type < 0 || read_entry(in) < 0)
			return in->err->code;
	return 0;
}

/* Text that is copied from a web page has these, and they look like spaces. */
static int advise_on_spaces(struct reader *in)
{
	const char *space = strstr(in->text, NO_BREAK_SPACE);
	return space ? error_advise(in->err,
				    "Line %zu has a no-break space, which is no space to YAML",
				    line_at(in, (size_t)(space - in->text)) + 1)
		     : in->err->code;
}

static int read_stream(struct reader *in)
{
	bool has_document = false;
	for (int type; (type = next(in)) != YAML_STREAM_END_EVENT;) {
		if (type < 0)
			return type;
		if (type != YAML_DOCUMENT_START_EVENT)
			continue;
		if (has_document)
			return refuse(in->err, "%s: a second document begins here. Keep to one",
				      origin(in));
		has_document = true;
		if (read_document(in) < 0)
			return in->err->code;
	}
	return pool_check(in->pool, in->err);
}

int definition_text(struct pool *pool, const char *name, const char *bytes, size_t size,
		    const char **text, struct error *err)
{
	*text = "";
	if (size > DEFINITION_BYTES_MAX)
		return refuse(err, "%s is larger than %d KiB", name,
			      (int)(DEFINITION_BYTES_MAX / KIB));
	if (memchr(bytes, '\0', size))
		return refuse(err, "%s has NUL bytes, as UTF-16 does. Save it as UTF-8", name);
	const char *copy = pool_copy(pool, bytes, size);
	*text = after_prefix(copy, DEFINITION_BOM) ?: copy;
	return 0;
}

int definition_parse(struct pool *pool, const char *name, const char *bytes, size_t size,
		     struct setting_list *settings, struct error *err)
{
	struct reader in = { .pool = pool, .name = name, .settings = settings, .err = err };
	if (definition_text(pool, name, bytes, size, &in.text, err) < 0)
		return err->code;
	if (!yaml_parser_initialize(&in.parser))
		return fail(err, -ENOMEM, "read %s", name);
	yaml_parser_set_encoding(&in.parser, YAML_UTF8_ENCODING);
	yaml_parser_set_input_string(&in.parser, (const unsigned char *)in.text, strlen(in.text));
	int status = read_stream(&in) < 0 ? advise_on_spaces(&in) : 0;
	yaml_event_delete(&in.event);
	yaml_parser_delete(&in.parser);
	return status;
}
