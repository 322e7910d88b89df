#include "front/mcp/rpc.h"
#include "fuzz.h"

static const struct parameter PARAMETERS[] = {
	{ "command", JSON_STRING, REQUIRED },
	{ "timeout", JSON_REAL },
	{ "job", JSON_INTEGER },
	{ "background", JSON_TRUE },
	{ 0 },
};

static void check(const struct rpc_message *message)
{
	REQUIRE(!message->code || (!message->method && message->problem[0]));
	REQUIRE(!message->id || json_is_string(message->id) || json_is_integer(message->id));
	json_t *arguments = json_object_get(message->parameters, "arguments");
	if (rpc_check(PARAMETERS, arguments, &(struct error){ 0 }) < 0)
		return;
	const json_t *command = json_object_get(arguments, "command");
	double timeout = json_number_value(json_object_get(arguments, "timeout"));
	REQUIRE(strlen(json_string_value(command)) == json_string_length(command));
	REQUIRE(timeout >= 0 && timeout <= RPC_NUMBER_MAX);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct rpc_reader reader = { 0 };
	for (size_t at = 0; at < size;) {
		struct rpc_message message;
		at += rpc_read(&reader, (const char *)data + at, min_u64(size - at, 50), &message);
		check(&message);
		json_decref(message.whole);
	}
	text_free(&reader.line);
	return 0;
}
