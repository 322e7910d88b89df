#include "front/mcp/rpc.h"

#include <stdio.h>

static void reject(struct rpc_message *message, enum rpc_code code, const char *problem)
{
	message->code = code;
	message->method = NULL;
	snprintf(message->problem, sizeof(message->problem), "%s", problem);
}

static void parse(const struct text *line, struct rpc_message *message)
{
	json_error_t error;
	json_t *whole = message->whole =
		json_loadb(line->data, line->size,
			   JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, &error);
	json_t *id = json_object_get(whole, "id"), *method = json_object_get(whole, "method"),
	       *parameters = json_object_get(whole, "params");
	message->id = json_is_string(id) || json_is_integer(id) ? id : NULL;
	message->method = json_string_value(method);
	message->parameters = json_is_object(parameters) ? parameters : NULL;
	if (!whole)
		reject(message, RPC_NOT_JSON, error.text);
	else if (!json_is_object(whole))
		reject(message, RPC_INVALID, "a message must be one JSON object");
	else if (!method && (json_object_get(whole, "result") || json_object_get(whole, "error")))
		return;
	else if (!same(json_text(whole, "jsonrpc"), "2.0") || !message->method ||
		 strlen(message->method) != json_string_length(method))
		reject(message, RPC_INVALID,
		       "a request needs \"jsonrpc\": \"2.0\" and a \"method\"");
	else if (id && !message->id)
		reject(message, RPC_INVALID, "an id must be a string or an integer");
	else if (parameters && !json_is_null(parameters) && !message->parameters)
		reject(message, RPC_INVALID, "\"params\" must be an object");
}

size_t rpc_read(struct rpc_reader *reader, const char *bytes, size_t size,
		struct rpc_message *message)
{
	*message = (struct rpc_message){ 0 };
	struct text *line = &reader->line;
	const char *end = memchr(bytes, '\n', size);
	size_t taken = end ? (size_t)(end - bytes) + 1 : size;
	reader->is_too_long |= taken > RPC_LINE_BYTES_MAX - line->size;
	if (!reader->is_too_long)
		text_add(line, bytes, taken);
	if (!end)
		return taken;
	if (reader->is_too_long || line->failed)
		reject(message, RPC_INVALID, "a message may have at most 8 MiB");
	else if (strspn(line->data, " \t\r\n") < line->size)
		parse(line, message);
	text_free(line);
	*reader = (struct rpc_reader){ 0 };
	return taken;
}

static const char *type_name(json_type type)
{
	switch (type) {
	case JSON_STRING:
		return "string";
	case JSON_REAL:
		return "number";
	case JSON_INTEGER:
		return "integer";
	default:
		return "boolean";
	}
}

json_t *rpc_describe(const struct parameter *parameters)
{
	json_t *properties = json_object(), *required = json_array();
	for (const struct parameter *one = parameters; one->name; one++) {
		json_object_set_new(properties, one->name,
				    json_pack("{ss ss}", "type", type_name(one->type),
					      "description", one->description));
		if (one->presence != OPTIONAL)
			json_array_append_new(required, json_string(one->name));
	}
	return json_pack("{ss so so sb}", "type", "object", "properties", properties, "required",
			 required, "additionalProperties", false);
}

static int check_number(const struct parameter *parameter, double number, struct error *err)
{
	bool is_in_range = number > 0 && number <= RPC_NUMBER_MAX;
	if (is_in_range && (parameter->type == JSON_REAL || number == (double)(int)number))
		return 0;
	return refuse(err, "'%s' must be a positive %s, at most %d", parameter->name,
		      type_name(parameter->type), RPC_NUMBER_MAX);
}

static int check_value(const struct parameter *parameter, const json_t *value, struct error *err)
{
	const char *name = parameter->name;
	if (!value || json_is_null(value)) {
		if (parameter->presence == OPTIONAL)
			return 0;
		return refuse(err, "the argument '%s' is missing", name);
	}
	if (parameter->type == JSON_TRUE)
		return json_is_boolean(value) ? 0 : refuse(err, "'%s' must be true or false", name);
	if (parameter->type != JSON_STRING)
		return check_number(parameter, json_number_value(value), err);
	if (!json_is_string(value))
		return refuse(err, "'%s' must be a string", name);
	bool has_nul = strlen(json_string_value(value)) < json_string_length(value);
	if (has_nul && parameter->presence != REQUIRED_ANY)
		return refuse(err, "'%s' can't have a NUL character", name);
	return 0;
}

int rpc_check(const struct parameter *parameters, json_t *arguments, struct error *err)
{
	if (arguments && !json_is_object(arguments) && !json_is_null(arguments))
		return refuse(err, "the arguments must be an object");
	for (void *at = json_object_iter(arguments); at;
	     at = json_object_iter_next(arguments, at)) {
		const struct parameter *one = parameters;
		while (one->name && !same(one->name, json_object_iter_key(at)))
			one++;
		if (!one->name)
			return refuse(err, "this tool has no argument '%.64s'",
				      json_object_iter_key(at));
	}
	for (const struct parameter *one = parameters; one->name; one++)
		if (check_value(one, json_object_get(arguments, one->name), err) < 0)
			return err->code;
	return 0;
}
