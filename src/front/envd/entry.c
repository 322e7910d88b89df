#include "front/envd/entry.h"

#include <dirent.h>
#include <linux/limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <time.h>
#include <unistd.h>

#include "base/path.h"
#include "front/envd/reply.h"

#define TIME_MAX INT64_C(253402300799) /* the end of the year 9999, and of RFC 3339 */

json_t *entry_metadata(const char *path)
{
	char names[XATTR_LIST_MAX], value[XATTR_SIZE_MAX + 1];
	json_t *metadata = NULL;
	ssize_t total = listxattr(path, names, sizeof(names));
	for (const char *name = names; name - names < total; name += strlen(name) + 1) {
		const char *key = after_prefix(name, ENTRY_ATTRIBUTE_PREFIX);
		ssize_t size = key ? getxattr(path, name, value, sizeof(value) - 1) : -1;
		if (size < 0)
			continue;
		value[size] = '\0';
		metadata = metadata ?: json_object();
		json_object_set_new(metadata, key, json_unicode(value));
	}
	return metadata;
}

static json_t *permissions(mode_t mode)
{
	char text[] = "-rwxrwxrwx";
	if (!S_ISREG(mode))
		text[0] = S_ISDIR(mode) ? 'd' : S_ISLNK(mode) ? 'L' : '?';
	for (int bit = 0; bit < 9; bit++)
		if (!(mode & (S_IRUSR >> bit)))
			text[bit + 1] = '-';
	return json_string(text);
}

static json_t *timestamp(struct timespec time)
{
	char text[32];
	time_t seconds = time.tv_sec < 0 ? 0 : time.tv_sec > TIME_MAX ? TIME_MAX : time.tv_sec;
	strftime(text, sizeof(text), "%FT%T", gmtime(&seconds));
	return json_sprintf("%s.%09ldZ", text, time.tv_nsec);
}

static const char *type_name(mode_t mode)
{
	if (S_ISLNK(mode))
		return "FILE_TYPE_SYMLINK";
	return S_ISDIR(mode) ? "FILE_TYPE_DIRECTORY" : "FILE_TYPE_FILE";
}

static json_t *name_of(json_t *names, bool is_group, unsigned id)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *key = pool_printf(&pool, "%c%u", is_group ? 'g' : 'u', id);
	json_t *name = json_incref(json_object_get(names, key));
	if (name)
		return name;
	name = json_unicode(is_group ? user_group_of(&pool, id) : user_name_of(&pool, id));
	if (names)
		json_object_set(names, key, name);
	return name;
}

json_t *entry_describe(const char *path, json_t *names)
{
	struct stat own, st;
	if (lstat(path, &own) < 0)
		return NULL;
	char target[PATH_MAX] = "";
	if (!S_ISLNK(own.st_mode) || stat(path, &st) < 0)
		st = own;
	if (S_ISLNK(own.st_mode) && !realpath(path, target)) {
		memset(target, 0, sizeof(target));
		if (readlink(path, target, sizeof(target) - 1) < 0)
			return NULL;
	}

	/* clang-format off */
	return json_pack("{so ss so so si so so so so so* so*}",
		"name", json_unicode(path_name(path)),
		"type", type_name(st.st_mode),
		"path", json_unicode(path),
		"size", json_sprintf("%lld", (long long)own.st_size),
		"mode", (int)(st.st_mode & ACCESSPERMS),
		"permissions", permissions(own.st_mode),
		"owner", name_of(names, false, own.st_uid),
		"group", name_of(names, true, own.st_gid),
		"modifiedTime", timestamp(own.st_mtim),
		"symlinkTarget", target[0] ? json_unicode(target) : NULL,
		"metadata", entry_metadata(path));
	/* clang-format on */
}

int entry_list(struct pool *pool, const char *folder, struct strings *names)
{
	DIR *dir = opendir(folder);
	if (!dir)
		return -errno;
	for (const struct dirent *one; (one = readdir(dir));)
		if (!same(one->d_name, ".") && !same(one->d_name, ".."))
			strings_add(pool, names, pool_string(pool, one->d_name));
	closedir(dir);
	strings_sort(names);
	return pool->failed ? -ENOMEM : 0;
}

int entry_give(const struct request *request, const char *path)
{
	return geteuid() != 0 || chown(path, request->user.uid, request->user.gid) == 0 ? 0
											: -errno;
}

int entry_make_folders(struct request *request, const char *path, struct error *err)
{
	if (strlen(path) >= PATH_MAX)
		return fail(err, -ENAMETOOLONG, "make a folder");
	for (const char *end = path; *end;) {
		end = strchrnul(end + 1, '/');
		const char *folder = pool_copy(&request->pool, path, (size_t)(end - path));
		struct stat st;
		int status = mkdir(folder, 0755) == 0 ? entry_give(request, folder) : -errno;
		if (status < 0 && stat(folder, &st) == 0)
			status = S_ISDIR(st.st_mode) ? 0 : -ENOTDIR;
		if (status < 0)
			return fail(err, status, "make the folder '%s'", folder);
	}
	return 0;
}
