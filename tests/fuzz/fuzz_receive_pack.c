#include "fuzz.h"
#include "net/wire/receive_pack.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_POOL struct pool pool = { 0 };
	struct receive_pack whole = { 0 }, pieces = { 0 };
	receive_pack_read(&pool, &whole, cursor_over(data, size));
	for (size_t i = 0; i <= size; i++)
		receive_pack_read(&pool, &pieces, cursor_over(data, i));
	REQUIRE(whole.status == pieces.status && whole.count == pieces.count &&
		whole.options.count == pieces.options.count && whole.scanned <= size);

	struct strings reasons = { 0 };
	for (size_t i = 0; i < whole.count; i++) {
		const char *ref = whole.updates[i].ref;
		REQUIRE(same(ref, pieces.updates[i].ref) && memmem(data, size, ref, strlen(ref)));
		REQUIRE(after_prefix(ref, "refs/") && !strstr(ref, "..") && !strpbrk(ref, " \r\n"));
		strings_add(&pool, &reasons, "no");
	}
	AUTO_TEXT struct text report = { 0 };
	receive_pack_write_refusal(&whole, reasons.items, &report);
	REQUIRE(strlen(report.data) == report.size && ends_with(report.data, "0000"));
	return 0;
}
