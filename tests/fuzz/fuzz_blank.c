#include "fuzz.h"
#include "workspace/blank.h"
#include "workspace/secrets.h"

/* Blanking only leaves bytes out, and says whether it has. */
static void check(bool (*blank)(const char *, size_t, struct text *), const struct text *text)
{
	AUTO_TEXT struct text rest = { 0 };
	REQUIRE(blank(text_string(text), text->size, &rest) == (rest.size < text->size));
	size_t kept = 0;
	for (size_t i = 0; i < text->size && kept < rest.size; i++)
		kept += text->data[i] == rest.data[kept];
	REQUIRE(kept == rest.size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_TEXT struct text text = { 0 }, marked = { 0 };
	text_add(&text, (const char *)data, size);
	check(blank_settings, &text);
	check(blank_urls, &text);
	check(blank_text, &text);

	/* A byte-order mark and blank lines change no verdict. */
	text_printf(&marked, "\xef\xbb\xbf\r\n%s", text_string(&text));
	REQUIRE(after_prefix(text_string(&text), "\xef") ||
		secrets_recognize(text_string(&text)) == secrets_recognize(text_string(&marked)));
	return 0;
}
