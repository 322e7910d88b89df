#include "base/fd.h"
#include "front/batch/journal.h"
#include "fuzz.h"
#include "scratch.h"

#define PATH SCRATCH "/journal"
#define HEADING "hutch-batch 1 0123456789ab\n"

/* A journal is refused and left as it is, or else takes a result that the next run finds. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	scratch_empty();
	AUTO_CLOSE int fd = create_exact(AT_FDCWD, PATH, O_WRONLY | O_EXCL, 0600);
	REQUIRE(write_all(fd, (const char *)data, size) == 0);

	struct journal journal = JOURNAL_CLOSED;
	struct error err = { 0 };
	if (journal_open(&journal, PATH, false, &err) < 0) {
		struct stat st;
		journal_close(&journal, false);
		REQUIRE(size < strlen(HEADING) || memcmp(data, HEADING, strlen(HEADING)) != 0);
		REQUIRE(strstr(err.text, "damaged") && fstat(fd, &st) == 0 &&
			(size_t)st.st_size == size);
		return 0;
	}
	struct key old = { "0123456789abcdef0123456789abcdef" }, new = table_key("id", "new", 3);
	AUTO_JSON json_t *added = record_of_error("no"), *found = NULL, *before = NULL,
			 *after = NULL;
	REQUIRE(journal_find(&journal, &old, &before, &err) == 0);
	REQUIRE(journal_add(&journal, &new, added, &err) == 0);
	journal_close(&journal, false);

	journal = JOURNAL_CLOSED;
	REQUIRE(journal_open(&journal, PATH, false, &err) == 0 && journal.is_resumed);
	REQUIRE(journal_find(&journal, &new, &found, &err) == 0 && json_equal(found, added));
	REQUIRE(journal_find(&journal, &old, &after, &err) == 0);
	REQUIRE(before ? json_equal(before, after) : !after);
	journal_close(&journal, true);
	return 0;
}
