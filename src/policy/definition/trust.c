/*
 * Each record is a file in the state folder, which no sandbox sees, named for the digest of the
 * path. It is never parsed: it either has the bytes that we would write now, or trusts nothing.
 */
#include "policy/definition/trust.h"

#include <sha2.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/random.h"
#include "policy/paths.h"

#define FOLDER_NAME "trusted"
#define DRAFT_RANDOM_BYTES 8

static const char *digest(struct pool *pool, const char *text)
{
	char hex[SHA256_DIGEST_STRING_LENGTH];
	return pool_string(pool, SHA256Data((const uint8_t *)text, strlen(text), hex));
}

static const char *record_path(struct pool *pool, const char *path)
{
	return pool_printf(pool, "%s/" FOLDER_NAME "/%s",
			   paths_state_folder(pool, paths_home(pool)), digest(pool, path));
}

static const char *record_text(struct pool *pool, const char *path, const char *text)
{
	return pool_printf(pool, "hutch trust %d\nsha256 %s\n%s\n", TRUST_FORMAT_VERSION,
			   digest(pool, text), path);
}

enum trust_state trust_look_up(struct pool *pool, const char *path, const char *text)
{
	AUTO_TEXT struct text record = { 0 };
	const char *expected = text ? record_text(pool, path, text) : "";
	int status = read_trusted(record_path(pool, path), strlen(expected), &record);
	if (status < 0 && status != -EFBIG)
		return TRUST_NEVER_GIVEN;
	return status == 0 && text && !pool->failed && same(text_string(&record), expected)
		       ? TRUST_GIVEN
		       : TRUST_OUTDATED;
}

int trust_record(struct pool *pool, const char *path, const char *text, struct error *err)
{
	const char *store = paths_store(pool), *folder = path_join(pool, store, FOLDER_NAME);
	const char *record = path_join(pool, folder, digest(pool, path));
	const char *draft =
		pool_printf(pool, "%s.%s", record, random_hex(pool, DRAFT_RANDOM_BYTES));
	const char *content = record_text(pool, path, text);
	if (pool_check(pool, err) < 0)
		return err->code;
	int status = make_own_folder(store) ?: make_own_folder(folder);
	if (status < 0)
		return fail(err, status, "make %s", folder);

	AUTO_CLOSE int fd = create_exact(AT_FDCWD, draft, O_WRONLY | O_EXCL, 0600);
	status = fd < 0 ? fd : write_all(fd, content, strlen(content));
	if (status == 0 && rename(draft, record) < 0)
		status = -errno;
	if (status == 0)
		return 0;
	unlink(draft);
	return fail(err, status, "write %s", record);
}

int trust_forget(struct pool *pool, const char *path, struct error *err)
{
	const char *record = record_path(pool, path);
	if (unlink(record) == 0)
		return true;
	return errno == ENOENT ? false : fail(err, -errno, "remove %s", record);
}
