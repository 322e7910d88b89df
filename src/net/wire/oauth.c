#include "net/wire/oauth.h"

#include <stdio.h>

#include "net/wire/parameters.h"

const char *const OAUTH_PARAMETERS[OAUTH_PARAMETER_COUNT] = {
	[OAUTH_GRANT_TYPE] = "grant_type",
	[OAUTH_CODE] = "code",
	[OAUTH_CODE_VERIFIER] = "code_verifier",
	[OAUTH_REDIRECT_URI] = "redirect_uri",
	[OAUTH_STATE] = "state",
	[OAUTH_CLIENT_ID] = "client_id",
	[OAUTH_CLIENT_SECRET] = "client_secret",
	[OAUTH_REFRESH_TOKEN] = "refresh_token",
};

static bool is_plain(const char *value)
{
	size_t size = 0;
	while (size < OAUTH_VALUE_BYTES_MAX && value[size] >= ' ' && value[size] <= '~')
		size++;
	return !value[size];
}

enum oauth_grant oauth_grant_of(const struct oauth_request *request)
{
	for (size_t i = 0; i < OAUTH_PARAMETER_COUNT; i++)
		if (!is_plain(request->values[i]))
			return OAUTH_GRANT_OTHER;
	if (!is_plain(request->user_agent))
		return OAUTH_GRANT_OTHER;
	const char *type = request->values[OAUTH_GRANT_TYPE];
	const char *token = request->values[OAUTH_REFRESH_TOKEN];
	if (same(type, "authorization_code") && !token[0])
		return OAUTH_GRANT_CODE;
	return same(type, "refresh_token") && same(token, OAUTH_REFRESH_PLACEHOLDER)
		       ? OAUTH_GRANT_PLACEHOLDER
		       : OAUTH_GRANT_OTHER;
}

enum oauth_grant oauth_read_request(struct cursor body, const char *user_agent,
				    struct oauth_request *request)
{
	memset(request, 0, sizeof(*request));
	snprintf(request->user_agent, sizeof(request->user_agent), "%s", user_agent);
	if (body.left > OAUTH_REQUEST_BYTES_MAX)
		return OAUTH_GRANT_OTHER;

	bool is_json = body.left > 0 && memchr(body.at, '"', body.left);
	struct parameters reader = { is_json ? SYNTAX_JSON : SYNTAX_FORM };
	while (parameters_next(&reader, &body, true)) {
		for (size_t i = 0; i < OAUTH_PARAMETER_COUNT; i++) {
			if (!same(reader.found.name.text,
				  parameter_name_of(OAUTH_PARAMETERS[i]).text))
				continue;
			if (reader.found.size > OAUTH_VALUE_BYTES_MAX)
				return OAUTH_GRANT_OTHER;
			memcpy(request->values[i], reader.found.value, reader.found.size + 1);
		}
	}
	return oauth_grant_of(request);
}
