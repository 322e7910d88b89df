/* The bytes are a command's token request, a vendor's response, and an agent's file. */
#include "fuzz.h"
#include "net/login/template.h"
#include "net/login/tokens.h"
#include "net/wire/oauth.h"

static void check_response(const struct agent_login *login, const json_t *response)
{
	AUTO_POOL struct pool pool = { 0 };
	AUTO_JSON json_t *stored = json_object();
	REQUIRE(!strpbrk(tokens_error_code(response), "0123456789-."));
	int status = tokens_take(&pool, stored, response, 1, &(struct error){ 0 });
	REQUIRE(tokens_exist(stored) == (status == 0));
	AUTO_JSON json_t *shown = tokens_show(login, stored);
	REQUIRE(same(json_text(shown, "access_token"), login->placeholder));
	REQUIRE(same(json_text(shown, "refresh_token"), OAUTH_REFRESH_PLACEHOLDER));
}

static void check_file(const struct agent_login *login, const json_t *found)
{
	AUTO_JSON json_t *template = json_loads(login->tokens.template, 0, NULL);
	AUTO_JSON json_t *file = json_deep_copy(found), *members = json_object();
	AUTO_JSON json_t *shown = tokens_show(login, NULL);
	template_read(template, file, members);
	check_response(login, members);

	template_fill(template, shown, TEMPLATE_MOVE, file);
	json_object_clear(members);
	template_read(template, file, members);
	REQUIRE(same(json_text(members, "access_token"), login->placeholder));
	REQUIRE(same(json_text(members, "refresh_token"), OAUTH_REFRESH_PLACEHOLDER));
	REQUIRE(!json_object_get(members, "id_token"));

	template_erase(template, file);
	json_object_clear(members);
	template_read(template, file, members);
	REQUIRE(!tokens_exist(members));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct oauth_request request;
	if (oauth_read_request(cursor_over(data, size), "agent", &request) != OAUTH_GRANT_OTHER) {
		const char *token = request.values[OAUTH_REFRESH_TOKEN];
		REQUIRE(!token[0] || same(token, OAUTH_REFRESH_PLACEHOLDER));
		REQUIRE(!strpbrk(request.values[OAUTH_CODE], "\r\n"));
	}

	AUTO_JSON json_t *json = json_loadb((const char *)data, size, 0, NULL);
	static const char *const AGENTS[] = { "claude", "codex", "gemini", "opencode" };
	for (size_t i = 0; json_is_object(json) && i < COUNT_OF(AGENTS); i++) {
		check_response(login_find(AGENTS[i]), json);
		check_file(login_find(AGENTS[i]), json);
	}
	return 0;
}
