/*
 * Extracts layers, and holds what comes of them against the kernel's overlayfs. Each line of an
 * input is a member: a letter for its type, a space, its path, and for a link a space and its
 * target. A line with any other letter ends the layer.
 */
#include <archive_entry.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/tree.h"
#include "fuzz.h"
#include "init/mounts.h"
#include "rootfs/image/extract.h"
#include "scratch.h"

#define LAYERS_MAX 4
#define INPUT_BYTES_MAX KIB
#define TYPE_LETTERS "fhdlpc"
#define CONTENT "content"

static const mode_t TYPES[] = { AE_IFREG, AE_IFREG, AE_IFDIR, AE_IFLNK, AE_IFIFO, AE_IFCHR };

struct trial {
	struct pool pool;
	struct stack stack;
	struct strings layers; /* the newest last */
	time_t clock;          /* each member has a time of its own */
	const char *last_file; /* the last member, if it was a plain file */
};

static void write_member(struct archive *tar, size_t type, char *words, time_t time)
{
	struct archive_entry *entry = archive_entry_new();
	archive_entry_set_pathname(entry, strsep(&words, " "));
	archive_entry_set_mode(entry, TYPES[type] | ALLPERMS);
	archive_entry_set_mtime(entry, time, 0);
	archive_entry_set_uid(entry, time % 3);
	archive_entry_xattr_add_entry(entry, STACK_OPAQUE_XATTR, "y", 1);
	if (TYPE_LETTERS[type] == 'f')
		archive_entry_set_size(entry, sizeof(CONTENT));
	else if (TYPE_LETTERS[type] == 'h')
		archive_entry_set_hardlink(entry, words);
	else if (TYPE_LETTERS[type] == 'l')
		archive_entry_set_symlink(entry, words);
	if (archive_write_header(tar, entry) >= ARCHIVE_WARN)
		archive_write_data(tar, CONTENT, sizeof(CONTENT));
	archive_entry_free(entry);
}

/* As an archive with this one member. A refused member may leave folders, which is no matter. */
static void extract(struct trial *trial, struct extractor *extractor, size_t type, char *words)
{
	char bytes[16 * KIB];
	size_t size = 0;
	struct archive *tar = archive_write_new();
	archive_write_set_format_pax(tar);
	archive_write_open_memory(tar, bytes, sizeof(bytes), &size);
	write_member(tar, type, words, ++trial->clock);
	archive_write_free(tar);

	struct archive_entry *entry;
	struct member member;
	struct error err = { 0 };
	trial->last_file = NULL;
	tar = archive_read_new();
	archive_read_support_format_tar(tar);
	archive_read_open_memory(tar, bytes, size);
	int result = archive_read_next_header(tar, &entry);
	if ((result == ARCHIVE_OK || result == ARCHIVE_WARN) && archive_entry_pathname(entry)) {
		int status =
			member_parse(&trial->pool, archive_entry_pathname(entry), &member, &err)
				?: extract_member(extractor, &member, tar, entry, &err);
		REQUIRE(status == 0 || err.text[0]);
		if (status == 0 && member.role == MEMBER_FILE && TYPE_LETTERS[type] == 'f' &&
		    archive_entry_filetype(entry) == AE_IFREG)
			trial->last_file = member_join(&trial->pool, member.folder, member.name);
	}
	archive_read_free(tar);
}

static void extract_layer(struct trial *trial, char **rest)
{
	struct stack *stack = &trial->stack;
	const char *path = pool_printf(&trial->pool, SCRATCH "/%zu", trial->layers.count);
	REQUIRE(mkdir(path, 0700) == 0);
	strings_add(&trial->pool, &trial->layers, path);
	memmove(stack->fds + 1, stack->fds, stack->count++ * sizeof(int));
	stack->fds[0] = open_trusted(AT_FDCWD, path, O_RDONLY | O_DIRECTORY);

	struct extractor extractor = { *stack, OWNERS_NOTED, .bytes_max = MIB };
	scratch_enter();
	const char *type;
	for (char *line; (line = strsep(rest, "\n")) && line[0] &&
			 (type = strchr(TYPE_LETTERS, line[0])) && line[1];)
		extract(trial, &extractor, (size_t)(type - TYPE_LETTERS), line + 2);
	extract_finish(&extractor);
	scratch_leave();
}

/* Overlayfs doesn't heed an opaque root, and wants two layers. */
static int mount_layers(struct trial *trial)
{
	AUTO_TEXT struct text lowers = { 0 };
	for (size_t i = 0; i < trial->stack.count; i++) {
		text_printf(&lowers, "%s:", trial->layers.items[trial->stack.count - 1 - i]);
		if (stack_is_opaque(trial->stack.fds[i]))
			break;
	}
	text_put(&lowers, SCRATCH "/empty");
	REQUIRE(mkdir(SCRATCH "/empty", 0700) == 0);
	return mount_create("overlay",
			    (const char *[]){ "lowerdir", lowers.data, "userxattr", NULL, NULL },
			    MOUNT_READ_ONLY);
}

/* Each name that this tree has beneath `folder` shows the same to us as to the kernel. */
static void compare(struct trial *trial, int tree_fd, int overlay_fd, const char *folder)
{
	struct strings names = { 0 };
	AUTO_CLOSE int fd = tree_open(tree_fd, folder, O_RDONLY | O_DIRECTORY);
	AUTO_CLOSE int shown_fd = tree_open(overlay_fd, folder, O_PATH | O_DIRECTORY);
	REQUIRE(tree_list(&trial->pool, fd, &names) == 0);
	for (size_t i = 0; i < names.count; i++) {
		const char *path = member_join(&trial->pool, folder, names.items[i]);
		struct stat own, shown = { 0 };
		struct stack_entry seen;
		REQUIRE(tree_stat(fd, names.items[i], &own) == 0 && own.st_mode);
		REQUIRE(!(own.st_mode & S_ISUID) &&
			(S_ISDIR(own.st_mode) || !(own.st_mode & S_ISGID)));
		REQUIRE(!S_ISBLK(own.st_mode) && !own.st_rdev);
		REQUIRE(shown_fd < 0 || tree_stat(shown_fd, names.items[i], &shown) == 0);
		REQUIRE(stack_lookup(&trial->stack, path, &seen) == 0 &&
			seen.st.st_mode == shown.st_mode);
		REQUIRE(!shown.st_mode || seen.st.st_mtime == shown.st_mtime);
		if (S_ISDIR(own.st_mode))
			compare(trial, tree_fd, overlay_fd, path);
	}
}

/* It is where a process with this root would look, unless it has replaced a link on its own way. */
static void check_last_file(const struct trial *trial, int overlay_fd)
{
	struct open_how how = { .flags = O_PATH | O_NOFOLLOW, .resolve = RESOLVE_IN_ROOT };
	struct stat st;
	AUTO_CLOSE int fd =
		(int)syscall(SYS_openat2, overlay_fd, trial->last_file, &how, sizeof(how));
	REQUIRE(fd < 0 ? errno == ENOTDIR || errno == EAGAIN
		       : fstat(fd, &st) == 0 && st.st_mtime == trial->clock &&
				 st.st_size == sizeof(CONTENT));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (setxattr(SCRATCH, "user.trial", "", 0, 0) < 0) {
		fputs("A tmpfs has user attributes only from Linux 6.6.\n", stderr);
		_exit(SCRATCH_SKIPPED);
	}
	struct trial trial = { 0 };
	char *rest =
		(char *)pool_copy(&trial.pool, (const char *)data, min_u64(size, INPUT_BYTES_MAX));
	while (rest && trial.layers.count < LAYERS_MAX)
		extract_layer(&trial, &rest);

	struct strings beside = { 0 };
	AUTO_CLOSE int scratch_fd = open_trusted(AT_FDCWD, SCRATCH, O_RDONLY | O_DIRECTORY);
	REQUIRE(tree_list(&trial.pool, scratch_fd, &beside) == 0 &&
		beside.count == trial.layers.count);
	int overlay_fd = mount_layers(&trial);
	REQUIRE(overlay_fd >= 0);
	compare(&trial, overlay_fd, overlay_fd, "");
	for (size_t i = 0; i < trial.stack.count; i++)
		compare(&trial, trial.stack.fds[i], overlay_fd, "");
	if (trial.last_file)
		check_last_file(&trial, overlay_fd);

	close_fd(&overlay_fd);
	for (size_t i = 0; i < trial.stack.count; i++)
		close_fd(&trial.stack.fds[i]);
	scratch_empty();
	pool_free(&trial.pool);
	return 0;
}
