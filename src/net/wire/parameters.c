#include "net/wire/parameters.h"

#include <ctype.h>

static void add_to_name(struct parameter_name *name, int byte)
{
	if (byte > 0x7f || !isalnum(byte))
		return;
	size_t size = strlen(name->text);
	if (size == PARAMETER_NAME_BYTES_MAX)
		memmove(name->text, name->text + 1, --size);
	name->text[size] = (char)tolower(byte);
	name->text[size + 1] = '\0';
}

struct parameter_name parameter_name_of(const char *text)
{
	struct parameter_name name = { "" };
	for (; *text; text++)
		add_to_name(&name, (unsigned char)*text);
	return name;
}

static void add(struct parameters *in, int byte)
{
	struct parameter *found = &in->found;
	if (!in->is_value)
		add_to_name(&found->name, byte);
	else if (found->size == PARAMETER_VALUE_BYTES_MAX)
		found->is_cut = true;
	else if (byte != '\0')
		found->value[found->size++] = (char)byte;
}

static void forget_name(struct parameters *in)
{
	in->is_value = false;
	in->found.name.text[0] = '\0';
}

/* Returns whether the byte is a digit of a %XX or a \uXXXX. */
static bool read_digit(struct parameters *in, int byte)
{
	if (in->digits_left == 0 || !isxdigit(byte)) {
		in->digits_left = in->code = 0;
		return false;
	}
	in->code = in->code * 16 + (unsigned)hex_value(byte);
	if (--in->digits_left == 0) {
		add(in, (int)min_u64(in->code, UINT8_MAX));
		in->code = 0;
	}
	return true;
}

/* Each of these takes a byte, or CURSOR_END, and returns whether that ends a value. */

static bool read_form(struct parameters *in, int byte)
{
	if (byte != CURSOR_END && read_digit(in, byte))
		return false;
	if (byte == '&' || (byte == ';' && in->syntax == SYNTAX_QUERY) || byte == CURSOR_END) {
		if (in->is_value)
			return true;
		forget_name(in);
	} else if (byte == '=' && !in->is_value) {
		in->is_value = true;
	} else if (byte == '%') {
		in->digits_left = 2;
	} else {
		add(in, byte);
	}
	return false;
}

enum {
	JSON_BEFORE,
	JSON_BETWEEN,
	JSON_STRING,
	JSON_ESCAPE,
	JSON_OVER
};

static void read_json_structure(struct parameters *in, int byte)
{
	if (byte == '"')
		in->state = JSON_STRING;
	else if (byte == '{' || byte == '[')
		in->depth++;
	else if ((byte == '}' || byte == ']') && --in->depth == 0)
		in->state = JSON_OVER;
	else if (byte == ':')
		in->is_value = true;
	else if (byte == ',' && in->depth == 1)
		forget_name(in);
}

static bool read_json(struct parameters *in, int byte)
{
	/* Passing over these reads UTF-16 too, and a byte order mark. */
	if (byte == '\0' || byte == CURSOR_END || (in->state == JSON_BEFORE && byte > 0x7f))
		return false;
	if (in->state == JSON_BEFORE && !isspace(byte))
		in->state = byte == '{' ? JSON_BETWEEN : JSON_OVER;
	if (in->state == JSON_BETWEEN) {
		read_json_structure(in, byte);
	} else if (in->state == JSON_ESCAPE) {
		in->state = JSON_STRING;
		in->digits_left = byte == 'u' ? 4 : 0;
		if (byte != 'u')
			add(in, isalpha(byte) ? ' ' : byte);
	} else if (in->state == JSON_STRING && !read_digit(in, byte)) {
		if (byte == '"' || byte == '\\')
			in->state = byte == '"' ? JSON_BETWEEN : JSON_ESCAPE;
		else
			add(in, byte);
		return byte == '"' && in->is_value;
	}
	return false;
}

enum {
	PART_CONTENT,
	PART_HEAD, /* from its Content-Disposition on */
	PART_NAME,
	PART_VALUE
};

/* Returns whether the bytes so far end with `word`, whose first byte is nowhere else in it. */
static bool completes(struct parameters *in, int byte, const char *word)
{
	byte = tolower(byte);
	in->matched = byte == word[in->matched] ? in->matched + 1 : byte == word[0];
	if (word[in->matched])
		return false;
	in->matched = 0;
	return true;
}

/* `depth` counts the line breaks in a row. */
static void read_part_head(struct parameters *in, int byte)
{
	in->depth = byte == '\n' ? in->depth + 1 : 0;
	if (in->depth == 2) {
		in->state = PART_VALUE;
		in->is_value = true;
	} else if (in->state == PART_NAME) {
		in->state = byte == ';' || byte == '\n' ? PART_HEAD : PART_NAME;
		add(in, byte);
	} else if (byte != ' ' && byte != '\t' && byte != '*' && byte != '\n') {
		if (completes(in, byte, ";name="))
			in->state = PART_NAME;
	}
}

/* It knows no boundary, since servers differ over those. */
static bool read_multipart(struct parameters *in, int byte)
{
	if (in->state == PART_VALUE && (byte == CURSOR_END || byte == '\n')) {
		/* The line after an empty value is the boundary. */
		bool is_empty = in->found.size >= 2 && memcmp(in->found.value, "--", 2) == 0;
		in->state = in->found.size > 0 ? PART_CONTENT : PART_VALUE;
		in->found.size = is_empty ? 0 : in->found.size;
		return in->state == PART_CONTENT;
	}
	if (byte == CURSOR_END || byte == '\r')
		return false;
	if (in->state == PART_VALUE) {
		add(in, byte);
	} else if (in->state != PART_CONTENT) {
		read_part_head(in, byte);
	} else if (completes(in, byte, "-disposition:")) {
		in->state = PART_HEAD;
		in->depth = 0;
	}
	return false;
}

bool parameters_next(struct parameters *parameters, struct cursor *in, bool is_last)
{
	static bool (*const READERS[])(struct parameters *, int) = {
		[SYNTAX_QUERY] = read_form,
		[SYNTAX_FORM] = read_form,
		[SYNTAX_JSON] = read_json,
		[SYNTAX_MULTIPART] = read_multipart,
	};
	struct parameter *found = &parameters->found;
	bool is_json = parameters->syntax == SYNTAX_JSON;
	if (parameters->was_found) {
		found->size = 0;
		found->is_cut = parameters->was_found = false;
		if (!is_json)
			forget_name(parameters);
	}
	while (!parameters->was_found && in->left > 0 &&
	       !(is_json && parameters->state == JSON_OVER))
		parameters->was_found = READERS[parameters->syntax](parameters, cursor_next(in));
	if (!parameters->was_found && is_last)
		parameters->was_found = READERS[parameters->syntax](parameters, CURSOR_END);
	found->value[found->size] = '\0';
	return parameters->was_found;
}
