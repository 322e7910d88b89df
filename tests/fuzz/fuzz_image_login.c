#include "fuzz.h"
#include "rootfs/image/login.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_POOL struct pool pool = { 0 };
	AUTO_TEXT struct text text = { 0 };
	text_add(&text, (const char *)data, size);
	struct login login;
	struct error err;
	if (login_parse_config(&pool, &text, "a.test", &login, &err) == 0) {
		REQUIRE(!login.pair || strchr(login.pair, ':'));
		REQUIRE(!login.helper || (login.helper[0] && !strchr(login.helper, '/')));
	}

	/* No entry is taken for another registry's. JSON could spell the name with escapes. */
	if (login_parse_config(&pool, &text, "a.tes", &login, &err) == 0 &&
	    !memchr(text_string(&text), '\\', size))
		REQUIRE(!login.pair || strcasestr(text.data, "a.tes\"") ||
			strcasestr(text.data, "a.tes/"));
	login = (struct login){ 0 };
	if (login_parse_answer(&pool, &text, &login, &err) == 0)
		REQUIRE(!login.helper && !(login.pair && login.refresh_token));
	return 0;
}
