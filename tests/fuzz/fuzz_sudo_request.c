#include "fuzz.h"
#include "rootfs/sudo/request.h"

/* The input has a word on each line. The command is always the last words, as they were. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_POOL struct pool pool = { 0 };
	struct strings words = { 0 };
	strings_add(&pool, &words, "sudo");
	char *rest = size > 0 ? (char *)pool_copy(&pool, (const char *)data, size) : NULL;
	for (const char *word; (word = strsep(&rest, "\n"));)
		strings_add(&pool, &words, word);

	struct request request;
	struct error err = { 0 };
	if (request_parse(&pool, (char *const *)words.items, &request, &err) < 0) {
		REQUIRE(err.text[0]);
		return 0;
	}
	const struct strings *command = &request.command;
	REQUIRE(command->count + request.variables.count < words.count);
	for (size_t i = 0; i < command->count; i++)
		REQUIRE(command->items[i] == words.items[words.count - command->count + i]);
	for (size_t i = 0; i < request.variables.count; i++)
		REQUIRE(strchr(request.variables.items[i], '=') > request.variables.items[i]);
	REQUIRE(request.action != ACTION_RUN || command->count > 0 || request.wants_login ||
		request.wants_shell);

	/* Nothing in the line can end the command, or start another. */
	for (const char *at = request_shell_line(&pool, &request); *at; at += 1 + (*at == '\\'))
		REQUIRE(!strchr(";&|<>()`\"#", *at));
	return 0;
}
