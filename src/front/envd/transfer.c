/* Downloads and uploads: E2B's /files. */
#include <ctype.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "front/envd/entry.h"
#include "front/envd/multipart.h"
#include "front/envd/routes.h"

#define METADATA_HEADER "X-Metadata-"

/* A FIFO would hold the request for ever, and a device has no end. */
static int open_file(const char *path, int flags, struct error *err)
{
	const char *verb = flags & O_WRONLY ? "write" : "read";
	struct stat st;
	AUTO_CLOSE int fd = open(path, flags | O_NONBLOCK | O_CLOEXEC | O_NOCTTY, 0666);
	if (fd < 0 ? errno != ENXIO : fstat(fd, &st) < 0)
		return fail(err, -errno, "%s '%s'", verb, path);
	if (fd >= 0 && S_ISDIR(st.st_mode))
		return fail(err, -EISDIR, "%s '%s'", verb, path);
	if (fd < 0 || !S_ISREG(st.st_mode))
		return refuse(err, "cannot %s '%s': it is not a regular file", verb, path);
	return take_fd(&fd);
}

int transfer_download(struct request *request, json_t *message, struct error *err)
{
	(void)message;
	const char *path =
		user_path(&request->pool, &request->user, request_parameter(request, "path") ?: "");
	AUTO_CLOSE int fd = open_file(path, O_RDONLY, err);
	if (fd < 0)
		return fd;
	char bytes[64 * KIB];
	for (ssize_t size = 1; size > 0;) {
		if ((size = read(fd, bytes, sizeof(bytes))) < 0)
			return fail(err, -errno, "read '%s'", path);
		if (!request->has_replied)
			reply_begin(request, "application/octet-stream");
		reply_chunk(bytes, (size_t)size);
	}
	return 0;
}

/* Each upload replaces all of it. */
static int set_metadata(struct request *request, const char *path)
{
	const char *key;
	json_t *value;
	json_auto_t *old = entry_metadata(path);
	json_object_foreach (old, key, value)
		if (removexattr(path,
				pool_printf(&request->pool, ENTRY_ATTRIBUTE_PREFIX "%s", key)) < 0)
			return -errno;
	const struct fields *fields = &request->head.fields;
	for (const struct field *field = fields->items; field < fields->items + fields->count;
	     field++) {
		if (strncasecmp(field->name, METADATA_HEADER, strlen(METADATA_HEADER)) != 0)
			continue;
		AUTO_TEXT struct text name = { 0 };
		text_put(&name, ENTRY_ATTRIBUTE_PREFIX);
		for (const char *at = field->name + strlen(METADATA_HEADER); *at; at++)
			text_printf(&name, "%c", tolower((unsigned char)*at));
		if (setxattr(path, text_string(&name), field->value, strlen(field->value), 0) < 0)
			return -errno;
	}
	return 0;
}

struct upload {
	const char *path;
	int fd; /* -1 between files */
};

static int begin_file(struct request *request, const char *typed, struct upload *upload,
		      struct error *err)
{
	if (!typed || !typed[0])
		return refuse(err, "the upload has no path");
	if (ends_with(typed, "/"))
		return fail(err, -EISDIR, "write '%s'", typed);
	const char *path = upload->path = user_path(&request->pool, &request->user, typed);
	if (entry_make_folders(request, path_parent(&request->pool, path), err) < 0)
		return err->code;
	bool is_new = access(path, F_OK) < 0; /* to truncate it would give watchers a false write */
	upload->fd = open_file(path, O_WRONLY | O_CREAT, err);
	if (upload->fd < 0)
		return upload->fd;
	int status = entry_give(request, path) ?: set_metadata(request, path);
	if (status < 0 || (!is_new && ftruncate(upload->fd, 0) < 0))
		return fail(err, status ?: -errno, "write '%s'", path);
	json_array_append_new(request->answer,
			      json_pack("{so so ss so*}", "name", json_unicode(path_name(path)),
					"path", json_unicode(path), "type", "file", "metadata",
					entry_metadata(path)));
	return 0;
}

static int add_bytes(const struct upload *upload, const void *bytes, size_t size, struct error *err)
{
	int status = upload->fd < 0 ? 0 : write_all(upload->fd, bytes, size);
	return status < 0 ? fail(err, status, "write '%s'", upload->path) : 0;
}

static int take_whole(struct request *request, const char *path, struct error *err)
{
	struct upload upload = { .fd = -1 };
	AUTO_TEXT struct text bytes = { 0 };
	int status = begin_file(request, path, &upload, err);
	for (; status >= 0 && (status = request_read(request, &bytes, err)) > 0; bytes.size = 0)
		status = add_bytes(&upload, bytes.data, bytes.size, err);
	return status;
}

static int take_parts(struct request *request, struct multipart *parts, const char *path,
		      struct error *err)
{
	struct upload upload = { .fd = -1 };
	AUTO_TEXT struct text bytes = { 0 };
	struct cursor in = { 0 }, piece;
	for (int status = 0; status >= 0;) {
		switch (multipart_next(&request->pool, parts, &in, &piece)) {
		case MULTIPART_INCOMPLETE:
			bytes.size = in.left;
			if (bytes.data)
				memmove(bytes.data, in.at, in.left);
			status = request_read(request, &bytes, err)
					 ?: refuse(err, "the form is cut short");
			in = cursor_over(bytes.data, bytes.size);
			break;
		case MULTIPART_MALFORMED:
			return refuse(err, "the form is malformed");
		case MULTIPART_PART:
			close_fd(&upload.fd);
			if (!same(parts->name ?: "", "file"))
				break;
			if (path && upload.path)
				return refuse(err, "several files can't go to one path");
			status = begin_file(request, path ?: parts->filename, &upload, err);
			break;
		case MULTIPART_DATA:
			status = add_bytes(&upload, piece.at, piece.left, err);
			break;
		case MULTIPART_END:
			return upload.path ? 0 : refuse(err, "the form has no field named 'file'");
		}
	}
	return err->code;
}

int transfer_upload(struct request *request, json_t *message, struct error *err)
{
	(void)message;
	const char *type = fields_find(&request->head.fields, "Content-Type") ?: "";
	const char *path = request_parameter(request, "path");
	struct multipart parts;
	request->answer = json_array();
	if (strncasecmp(type, "multipart/", strlen("multipart/")) != 0)
		return take_whole(request, path, err);
	if (!multipart_begin(&request->pool, type, &parts))
		return refuse(err, "the form's Content-Type has no usable boundary");
	return take_parts(request, &parts, path && path[0] ? path : NULL, err);
}
