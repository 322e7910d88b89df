#include "net/rules/logins.h"

#include "net/rules/rule.h"

/* {"alg":"none"} and {"exp":4102444800}, which is in 2100. */
#define JWT_LEAD "eyJhbGciOiJub25lIn0.eyJleHAiOjQxMDI0NDQ4MDB9."

#define CHATGPT                                                                                    \
	.hosts = { "chatgpt.com" }, .token_host = "auth.openai.com", .token_path = "/oauth/token", \
	.client_id = "app_EMoamEEZ73f0CkXaXp7hrann",                                               \
	.placeholder = JWT_LEAD "hutch-secret-5c1e9a47d03b86f2e4a7c9150b6d38fe"

#define GEMINI_CHOICE "{\"security\": {\"auth\": {\"selectedType\": \"oauth-personal\"}}}"

/* An expiry in the past has the agent ask for a refresh, and so bring its own state up to date. */
/* clang-format off */
static const struct agent_login LOGINS[] = {
	{
		"claude", "CLAUDE_LOGIN",
		.hosts = { "api.anthropic.com" },
		.token_host = "platform.claude.com", .token_path = "/v1/oauth/token",
		.takes_json = true,
		.key_path = "/api/oauth/claude_cli/create_api_key",
		.client_id = "9d1c250a-e61b-44d9-88ed-5944d1962f5e",
		.key_leads = { "ANTHROPIC_", "CLAUDE_" },
		.placeholder = "sk-ant-oat01-hutch-secret-8b2f60d1c7a94e35f09d4b7a61c3e852",
		.folder = ".claude",
		.tokens = { ".credentials.json",
			"{\"claudeAiOauth\": {\"accessToken\": \"$access_token\","
			" \"refreshToken\": \"$refresh_token\", \"scopes\": [\"$scope\"],"
			" \"expiresAt\": 1, \"refreshTokenExpiresAt\": null}}" },
		.settings = { ".claude.json", "{\"hasCompletedOnboarding\": true}" },
		.words = { "--", "claude", "auth", "login" },
	},
	{
		"codex", "CODEX_LOGIN", CHATGPT,
		.key_leads = { "OPENAI_", "CODEX_" },
		.folder = ".codex",
		.tokens = { "auth.json",
			"{\"auth_mode\": \"chatgpt\", \"OPENAI_API_KEY\": null,"
			" \"tokens\": {\"id_token\": \"$id_token\", \"access_token\": \"$access_token\","
			" \"refresh_token\": \"$refresh_token\", \"account_id\": \"$account_id\"},"
			" \"last_refresh\": \"1970-01-01T00:00:01Z\"}" },
		.words = { "--", "codex", "login", "--device-auth" },
	},
	{
		"gemini", "GEMINI_LOGIN",
		.hosts = { "cloudcode-pa.googleapis.com", "oauth2.googleapis.com", "www.googleapis.com" },
		.token_host = "oauth2.googleapis.com", .token_path = "/token",
		.key_leads = { "GEMINI_" },
		.placeholder = "ya29.hutch-secret-e47a0c93b5d2186f7c0e9b34a8d15f62",
		.folder = ".gemini",
		.tokens = { "oauth_creds.json",
			"{\"access_token\": \"$access_token\", \"refresh_token\": \"$refresh_token\","
			" \"id_token\": \"$id_token\", \"scope\": \"$scope\", \"token_type\": \"Bearer\","
			" \"expiry_date\": 1}" },
		.settings = { "settings.json", GEMINI_CHOICE },
		/* It has no command for this, but logs in before it does anything else. */
		.words = { "--", "sh", "-c",
			("mkdir -p ~/.gemini && echo '" GEMINI_CHOICE "' >~/.gemini/settings.json && "
			 "exec gemini --skip-trust --list-sessions") },
	},
	{
		"opencode", "OPENCODE_LOGIN", CHATGPT,
		.key_leads = { "ANTHROPIC_", "OPENAI_", "GOOGLE_", "OPENROUTER_" },
		.folder = ".local/share/opencode",
		.tokens = { "auth.json",
			"{\"openai\": {\"type\": \"oauth\", \"access\": \"$access_token\","
			" \"refresh\": \"$refresh_token\", \"accountId\": \"$account_id\","
			" \"expires\": 1}}" },
		.words = { "--", "opencode", "auth", "login", "--provider=openai",
			   "--method=ChatGPT Pro/Plus (headless)" },
	},
};
/* clang-format on */

const struct agent_login *login_find(const char *name)
{
	for (size_t i = 0; i < COUNT_OF(LOGINS); i++)
		if (same(LOGINS[i].name, name))
			return &LOGINS[i];
	return NULL;
}

bool login_applies(const struct agent_login *login, const struct target *target)
{
	return login && target->port == PORT_HTTPS && listed(login->hosts, target->host.name);
}

bool login_is_issued_by(const struct agent_login *login, const struct target *target)
{
	return login && target->port == PORT_HTTPS && same(login->token_host, target->host.name);
}
