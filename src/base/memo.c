#include "base/memo.h"

#include <linux/magic.h>
#include <sha2.h>
#include <stdio.h>
#include <sys/statfs.h>
#include <time.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"

#define FORMAT_VERSION 1

/* Longer than a tick of the kernel's clock, and than one of a file system that keeps only seconds.
 */
#define SETTLED_MS 50
#define SETTLED_COARSE_MS 3000

static int64_t to_ms(struct timespec time)
{
	return (int64_t)time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

/* Elsewhere, as on tmpfs, a write through a mapping may leave a file's time stamps as they were. */
static bool stamps_every_write(const char *path)
{
	struct statfs fs;
	return statfs(path, &fs) == 0 &&
	       (fs.f_type == EXT4_SUPER_MAGIC || fs.f_type == XFS_SUPER_MAGIC ||
		fs.f_type == BTRFS_SUPER_MAGIC);
}

int memo_start(struct memo *memo, const char *folder, const char *subject)
{
	*memo = (struct memo){ .folder = folder, .subject = subject };
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	if (lstat(subject, &memo->st) < 0)
		return -errno;
	memo->is_settled = to_ms(now) - to_ms(memo->st.st_ctim) >
			   (memo->st.st_ctim.tv_nsec ? SETTLED_MS : SETTLED_COARSE_MS);
	memo->is_settled &= S_ISDIR(memo->st.st_mode) || stamps_every_write(subject);
	return 0;
}

/* A saved list is this line, each name with a NUL after it, and this line again. */
static const char *stamp(struct pool *pool, const struct stat *st)
{
	return pool_printf(pool, "hutch memo %d: %llu %llu %lld %lld.%09ld\n", FORMAT_VERSION,
			   (unsigned long long)st->st_dev, (unsigned long long)st->st_ino,
			   (long long)st->st_size, (long long)st->st_ctim.tv_sec,
			   st->st_ctim.tv_nsec);
}

bool memo_is_current(const struct memo *memo)
{
	AUTO_POOL struct pool pool = { 0 };
	struct stat now;
	return memo->is_settled && lstat(memo->subject, &now) == 0 &&
	       same(stamp(&pool, &now), stamp(&pool, &memo->st)) && !pool.failed;
}

static const char *saved_path(struct pool *pool, const struct memo *memo)
{
	char name[SHA256_DIGEST_STRING_LENGTH];
	SHA256Data((const uint8_t *)memo->subject, strlen(memo->subject), name);
	return path_join(pool, memo->folder, name);
}

bool memo_parse(struct pool *pool, const struct text *text, const char *line, struct strings *list)
{
	const char *at = after_prefix(text_string(text), line),
		   *end = text_string(text) + text->size;
	struct strings names = { 0 };
	for (; at && at + strlen(at) < end; at += strlen(at) + 1) {
		/* A crash can leave a hole of zeros. */
		if (!at[0])
			return false;
		strings_add(pool, &names, pool_string(pool, at));
	}
	if (!at || !same(at, line))
		return false;
	*list = names;
	return true;
}

bool memo_load(struct pool *pool, const struct memo *memo, struct strings *list)
{
	AUTO_TEXT struct text text = { 0 };
	return memo->folder &&
	       read_exact(AT_FDCWD, saved_path(pool, memo), MEMO_BYTES_MAX, &text) == 0 &&
	       memo_parse(pool, &text, stamp(pool, &memo->st), list);
}

void memo_save(const struct memo *memo, const struct strings *list)
{
	AUTO_POOL struct pool pool = { 0 };
	if (!memo->folder || !memo->is_settled || make_own_folder(memo->folder) < 0)
		return;

	AUTO_TEXT struct text text = { 0 };
	text_put(&text, stamp(&pool, &memo->st));
	for (size_t i = 0; i < list->count; i++)
		text_add(&text, list->items[i], strlen(list->items[i]) + 1);
	text_put(&text, stamp(&pool, &memo->st));

	const char *path = saved_path(&pool, memo),
		   *draft = pool_printf(&pool, "%s.%d", path, getpid());
	AUTO_CLOSE int fd = create_exact(AT_FDCWD, draft, O_WRONLY | O_TRUNC, 0600);
	if (fd >= 0 && (text.failed || pool.failed || write_all(fd, text.data, text.size) < 0 ||
			rename(draft, path) < 0))
		unlink(draft);
}
