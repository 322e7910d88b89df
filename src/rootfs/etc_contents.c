/*
 * dpkg, pacman and rpm each record the digest of a shipped file in hexadecimal. So a file is as
 * shipped if a database has its digest anywhere, and no database's format need be known. Neither
 * times nor owners count, since cp -p and rsync carry those along.
 */
#include "rootfs/etc_contents.h"

#include <ctype.h>
#include <limits.h>
#include <md5.h>
#include <sha2.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/expand.h"
#include "base/walk.h"
#include "rootfs/system.h"
#include "rootfs/system_copy/settings.h"

#define DEPTH_MAX 16
#define FILES_MAX 20000
#define SHIPPED_BYTES_MAX MIB
#define NEEDED_BYTES_MAX (64 * MIB)
#define ALL_SHIPPED_BYTES_MAX (128 * MIB)
#define OPEN_TO_ALL (S_IROTH | S_IXOTH)
#define TOKEN_MIN 20
#define TOKEN_DIGITS_MIN 2

/* Half a SHA-256 is enough to go by, and one half is whole even where a database's page ends. */
#define KEY_DIGITS 32
#define DIGEST_DIGITS_MAX 64

static const struct database {
	const char *folder, *pattern;
	const char *stamped; /* what changes with the packages */
	bool has_md5;        /* and not SHA-256 */
} DATABASES[] = {
	{ "/var/lib/dpkg", "status", "/var/lib/dpkg/status", true },
	{ "/var/lib/pacman", "local/*/files", "/var/lib/pacman/local", true },
	{ "/var/lib/rpm", "rpmdb.sqlite*", "/var/lib/rpm/rpmdb.sqlite", false },
	{ "/var/lib/rpm", "Packages*", "/var/lib/rpm/Packages", false },
};

struct file {
	const char *path, *content;
	size_t size;
	mode_t mode;
	bool is_taken;
};

struct contents {
	struct pool pool;
	const struct etc_choice *choice;
	int folder_fd;
	struct file *files; /* those that a package may have shipped */
	size_t file_count, bytes;
	struct strings links;
};

static void stamp_file(struct text *stamp, const char *path)
{
	struct stat st;
	if (lstat(path, &st) == 0)
		text_printf(stamp, "%s %ju %jd %jd\n", path, (uintmax_t)st.st_ino,
			    (intmax_t)st.st_size, (intmax_t)clock_ns(st.st_ctim));
}

void etc_contents_stamp(const struct etc_choice *choice, struct text *stamp)
{
	for (size_t i = 0; i < COUNT_OF(DATABASES); i++)
		stamp_file(stamp, DATABASES[i].stamped);
	stamp_file(stamp, SYSTEM_NIXOS_ETC);
	for (size_t i = 0; i < choice->needed.count; i++)
		stamp_file(stamp, choice->needed.items[i]);
}

/* `path` is the host's. */
static int make_folder(struct contents *contents, const char *path)
{
	const char *name = path_below(path, "/etc");
	if (!name || !name[0] || faccessat(contents->folder_fd, name, F_OK, 0) == 0)
		return 0;
	int status = make_folder(contents, path_parent(&contents->pool, path));
	if (status == 0 && (mkdirat(contents->folder_fd, name, 0755) < 0 ||
			    fchmodat(contents->folder_fd, name, 0755, 0) < 0))
		return -errno;
	return status;
}

static int put_file(struct contents *contents, const struct file *file)
{
	mode_t mode = file->mode & S_IXOTH ? 0755 : 0644;
	AUTO_CLOSE int fd =
		make_folder(contents, path_parent(&contents->pool, file->path))
			?: create_exact(contents->folder_fd, path_below(file->path, "/etc"),
					O_WRONLY | O_EXCL, mode);
	if (fd < 0)
		return fd;
	return fchmod(fd, mode) < 0 ? -errno : write_all(fd, file->content, file->size);
}

static int put_link(struct contents *contents, const char *path)
{
	char target[PATH_MAX] = { 0 };
	if (readlink(path, target, sizeof(target) - 1) < 0)
		return errno == ENOENT ? 0 : -errno;
	int status = make_folder(contents, path_parent(&contents->pool, path));
	if (status == 0 && symlinkat(target, contents->folder_fd, path_below(path, "/etc")) < 0)
		return -errno;
	return status;
}

/* Any other failure may pass, and must not leave a gap in a copy that is kept. */
static bool means_left_out(int status)
{
	return status == -ENOENT || status == -EACCES || status == -EFBIG;
}

static int take_file(struct contents *contents, const struct walk_entry *entry, bool is_needed)
{
	if (!is_needed &&
	    (contents->file_count == FILES_MAX || contents->bytes > ALL_SHIPPED_BYTES_MAX))
		return 0;
	AUTO_TEXT struct text text = { 0 };
	int status = read_exact(entry->folder_fd, entry->name,
				is_needed ? NEEDED_BYTES_MAX : SHIPPED_BYTES_MAX, &text);
	if (status < 0)
		return status;
	struct file file = { pool_string(&contents->pool, entry->path), text_string(&text),
			     text.size, entry->st.st_mode };
	if (is_needed)
		return put_file(contents, &file);

	/* What is not text can't be checked for credentials, and all empty files have one digest.
	 */
	if (file.size == 0 || strlen(file.content) != file.size)
		return 0;
	struct file *files =
		pool_grow(&contents->pool, contents->files, contents->file_count, sizeof(file));
	file.content = pool_text(&contents->pool, &text);
	if (contents->pool.failed)
		return -ENOMEM;
	files[contents->file_count++] = file;
	contents->files = files;
	contents->bytes += file.size;
	return 0;
}

/* Root's rights add nothing: only what everyone may read is looked at. */
static int visit(const struct walk_entry *entry, void *context, struct error *err)
{
	struct contents *contents = context;
	bool is_needed = strings_have(&contents->choice->needed, entry->path);
	mode_t mode = entry->st.st_mode;
	if (path_holder(entry->path, &contents->choice->barred) || entry->depth > DEPTH_MAX ||
	    system_leaves_out_of_etc(entry->name))
		return 0;

	int status = 0;
	if (S_ISDIR(mode) && (mode & OPEN_TO_ALL) == OPEN_TO_ALL)
		status = walk_folder(entry, visit, contents, err);
	else if (S_ISREG(mode) && mode & S_IROTH)
		status = take_file(contents, entry, is_needed);
	else if (S_ISLNK(mode) && contents->links.count < FILES_MAX)
		strings_add(&contents->pool, &contents->links,
			    pool_string(&contents->pool, entry->path));
	return status < 0 && !means_left_out(status) ? fail(err, status, "copy %s", entry->path)
						     : 0;
}

static void mark(json_t *keys, const char *digits)
{
	char key[KEY_DIGITS + 1] = { 0 };
	memcpy(key, digits, KEY_DIGITS);
	json_t *is_found = json_object_get(keys, key);
	if (is_found)
		json_integer_set(is_found, true);
}

/* Marks the keys with which a run of hexadecimal digits in the file begins or ends. */
static int search_database(const char *path, json_t *keys)
{
	AUTO_CLOSE int fd = open_regular(AT_FDCWD, path, O_RDONLY);
	if (fd < 0)
		return fd;
	char chunk[32 * KIB], run[DIGEST_DIGITS_MAX];
	size_t length = 0;
	for (ssize_t size; (size = read(fd, chunk, sizeof(chunk))) != 0;) {
		if (size < 0)
			return -errno;
		for (const char *at = chunk; at < chunk + size; at++) {
			if ((*at >= '0' && *at <= '9') || (*at >= 'a' && *at <= 'f')) {
				run[length++ % DIGEST_DIGITS_MAX] = *at;
				continue;
			}
			if (length >= KEY_DIGITS && length <= DIGEST_DIGITS_MAX) {
				mark(keys, run);
				mark(keys, run + length - KEY_DIGITS);
			}
			length = 0;
		}
	}
	return 0;
}

/* Each of a file's keys leads to one flag, which files with the same content share. */
static json_t *add_keys(struct pool *pool, json_t *keys, const struct file *file, bool has_md5)
{
	char digest[SHA256_DIGEST_STRING_LENGTH];
	(has_md5 ? MD5Data : SHA256Data)((const uint8_t *)file->content, file->size, digest);
	const char *first = pool_copy(pool, digest, KEY_DIGITS);
	json_t *flag = json_object_get(keys, first);
	if (flag)
		return flag;
	flag = json_integer(false);
	pool->failed |= json_object_set_new(keys, first, flag) < 0 ||
			(!has_md5 && json_object_set(keys, digest + KEY_DIGITS, flag) < 0);
	return json_object_get(keys, first);
}

static int find_shipped(struct contents *contents, const struct database *database,
			struct error *err)
{
	struct pool *pool = &contents->pool;
	struct resolved folder;
	struct strings paths = { 0 };
	if (resolve_path(pool, database->folder, &folder) < 0)
		return 0;
	int status = expand_pattern(pool, folder.path, database->pattern, &paths, err);
	json_t **flags = pool_alloc(pool, (contents->file_count + 1) * sizeof(json_t *));
	if (status < 0 || paths.count == 0 || !flags)
		return status;

	json_t *keys = json_object();
	for (size_t i = 0; i < contents->file_count; i++)
		flags[i] = add_keys(pool, keys, &contents->files[i], database->has_md5);
	for (size_t i = 0; status == 0 && i < paths.count; i++) {
		int found = search_database(paths.items[i], keys);
		if (found < 0 && found != -EINVAL && !means_left_out(found))
			status = fail(err, found, "read %s", paths.items[i]);
	}
	for (size_t i = 0; i < contents->file_count; i++)
		contents->files[i].is_taken |= json_integer_value(flags[i]) != 0;
	json_decref(keys);
	return status;
}

/* Settings are full of long names, but those have no digits. */
static bool has_key_or_token(const char *text)
{
	size_t length = 0, digits = 0;
	for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
		length = isalnum(*at) ? length + 1 : 0;
		digits = length > 0 ? digits + (isdigit(*at) != 0) : 0;
		if (length >= TOKEN_MIN && digits >= TOKEN_DIGITS_MIN)
			return true;
	}
	return strstr(text, "PRIVATE KEY");
}

/* An organisation's own package may ship a credential. */
static int put_shipped(struct contents *contents, struct file file)
{
	file.content = system_text_vet(&contents->pool, file.content);
	if (!file.content || has_key_or_token(file.content))
		return 0;
	file.size = strlen(file.content);
	return put_file(contents, &file);
}

/* Links switch things on, such as modules. Those at the top that lead into the system are made
 * afresh at each start. */
static int put_switch(struct contents *contents, const char *path)
{
	struct resolved target;
	if (resolve_path(&contents->pool, path, &target) < 0)
		return 0;
	const char *name = path_below(target.path, "/etc");
	bool is_shown =
		name ? faccessat(contents->folder_fd, name, F_OK, 0) == 0
		     : plan_is_system_path(target.path) && strchr(path_below(path, "/etc"), '/');
	return is_shown ? put_link(contents, path) : 0;
}

static int write_all_contents(struct contents *contents, struct error *err)
{
	const struct walk_entry top = walk_top(AT_FDCWD, "/etc", "/etc");
	if (walk_folder(&top, visit, contents, err) < 0)
		return err->code;
	for (size_t i = 0; i < COUNT_OF(DATABASES); i++)
		if (find_shipped(contents, &DATABASES[i], err) < 0)
			return err->code;

	int status = 0;
	for (size_t i = 0; status == 0 && i < contents->file_count; i++)
		if (contents->files[i].is_taken)
			status = put_shipped(contents, contents->files[i]);
	for (size_t i = 0; status == 0 && i < contents->links.count; i++)
		status = put_switch(contents, contents->links.items[i]);
	return status < 0 ? fail(err, status, "copy /etc") : pool_check(&contents->pool, err);
}

int etc_contents_write(const struct etc_choice *choice, int folder_fd, struct error *err)
{
	struct contents contents = { .choice = choice, .folder_fd = folder_fd };
	int status = write_all_contents(&contents, err);
	pool_free(&contents.pool);
	return status;
}
