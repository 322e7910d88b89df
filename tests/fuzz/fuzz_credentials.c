/* What is found in a body must not depend on where it was split. */
#include "fuzz.h"
#include "net/wire/credentials.h"
#include "net/wire/jwt.h"
#include "net/wire/swap.h"

#define PLACEHOLDER "hutch-secret-0"
#define SECRET "made-up-made"

static const struct strings PLACEHOLDERS = { (const char *[]){ PLACEHOLDER }, 1 };

static void list_parameters(enum syntax syntax, struct cursor bytes, size_t step, struct text *out)
{
	struct parameters parameters = { syntax };
	do {
		struct cursor piece = cursor_split(&bytes, step);
		while (parameters_next(&parameters, &piece, bytes.left == 0)) {
			REQUIRE(strlen(parameters.found.value) == parameters.found.size);
			text_printf(out, "%s=%s %d\n", parameters.found.name.text,
				    parameters.found.value,
				    credential_is_foreign_parameter(&parameters, &PLACEHOLDERS));
		}
	} while (bytes.left > 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	for (enum syntax syntax = SYNTAX_QUERY; syntax <= SYNTAX_MULTIPART; syntax++) {
		AUTO_TEXT struct text whole = { 0 }, pieces = { 0 };
		list_parameters(syntax, cursor_over(data, size), size, &whole);
		list_parameters(syntax, cursor_over(data, size), size % 7 + 1, &pieces);
		REQUIRE(same(text_string(&whole), text_string(&pieces)));
	}

	AUTO_POOL struct pool pool = { 0 };
	const char *text = pool_copy(&pool, (const char *)data, size), *target = text;
	const char *beside = pool_printf(&pool, "Bearer %s, 0123456789abcdefghij", text);
	REQUIRE(credential_is_foreign_field(&(struct field){ "authorization", beside },
					    &PLACEHOLDERS));
	credential_is_foreign_field(&(struct field){ "x-api-key", text }, &PLACEHOLDERS);
	REQUIRE(jwt_expiry(text) >= 0);
	if (swap_in_query(&pool, &target, "a.test", PLACEHOLDER, SECRET))
		REQUIRE(strstr(strchr(target, '?'), "=" SECRET));
	return 0;
}
