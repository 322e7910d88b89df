#include "rootfs/image/commands.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/console.h"
#include "base/json_output.h"
#include "base/path.h"
#include "policy/paths.h"
#include "rootfs/image/install.h"
#include "rootfs/image/unpack.h"

#define SHORT_ID_DIGITS 12

/* With no sandbox to ask, the current folder is the one that may have been a workspace. */
static int add(struct call *call, struct installation *job, struct error *err)
{
	struct resolved home;
	resolve_path(&call->pool, paths_home(&call->pool), &home);
	const char *cwd = paths_cwd(&call->pool);
	if (paths_could_be_workspace(cwd, home.path))
		strings_add(&call->pool, &job->suspects, cwd);
	job->image_store = &call->image_store;
	job->platform = call->platform;
	struct image_record record = { 0 };
	if (pool_check(&call->pool, err) < 0 || install(job, &record, err) < 0)
		return error_prefix(err, "%s", job->source.name);
	console_print("%s", record.name);
	return 0;
}

static int read_name(struct call *call, const char *typed, struct image_name *name,
		     struct error *err)
{
	if (paths_is_image(typed))
		return refuse(err, "%s is spelled as a path, and a name is needed here", typed);
	return image_name_parse(&call->pool, typed, name, err) < 0 ? error_prefix(err, "%s", typed)
								   : 0;
}

int commands_pull(struct call *call, struct error *err)
{
	for (size_t i = 0; i < call->names.count; i++) {
		struct image_name name = { 0 };
		if (read_name(call, call->names.items[i], &name, err) < 0 ||
		    add(call,
			&(struct installation){ .source = { IMAGE_NAMED, name.full, .tag = "" } },
			err) < 0)
			return err->code;
	}
	return 0;
}

int commands_import(struct call *call, struct error *err)
{
	struct installation job = { .takes_own_name = true };
	struct image_name name = { 0 };
	if (call->names.count > 1 && read_name(call, call->names.items[1], &name, err) < 0)
		return err->code;
	if (name.full && digest_is_valid(name.version))
		return refuse(err, "only a pull can vouch for a digest. Give it a name with a tag");
	job.name = name.full;
	if (image_source_locate(&call->pool, &(struct policy){ 0 }, call->names.items[0],
				&job.source, err) < 0)
		return err->code;
	return add(call, &job, err);
}

static int by_name(const void *a, const void *b)
{
	return strcmp(((const struct image_record *)a)->name,
		      ((const struct image_record *)b)->name);
}

/* Reports the records that can't be read, and leaves them out. */
static int load_all(struct call *call, struct image_record **records, size_t *count,
		    struct error *err)
{
	struct strings paths = { 0 };
	if (call->image_store.fd >= 0 && image_store_list(&call->image_store, &paths, err) < 0)
		return err->code;
	*count = 0;
	if (!(*records = pool_alloc(&call->pool, (paths.count + 1) * sizeof(**records))))
		return pool_check(&call->pool, err);
	for (size_t i = 0; i < paths.count; i++) {
		int status =
			images_load(&call->pool, AT_FDCWD,
				    path_join(&call->pool, call->image_store.path, paths.items[i]),
				    *records + *count, err);
		if (status < 0 && status != -ENOENT)
			console_say(err->text);
		*count += status == 0;
	}
	qsort(*records, *count, sizeof(**records), by_name);
	return pool_check(&call->pool, err);
}

static uint64_t measure(struct call *call, const struct image_record *record)
{
	uint64_t bytes = 0;
	for (size_t i = 0; i < record->layers.count; i++)
		bytes += unpack_size(call->image_store.fd, path_join(&call->pool, IMAGES_LAYERS,
								     record->layers.items[i]));
	return bytes;
}

static json_t *describe(struct call *call, const struct image_record *record)
{
	struct strings layers = { 0 };
	for (size_t i = 0; i < record->layers.count; i++)
		strings_add(&call->pool, &layers,
			    pool_printf(&call->pool, "%s/" IMAGES_LAYERS "/%s",
					call->image_store.path, record->layers.items[i]));
	/* clang-format off */
	return json_pack("{so so so so so sI so so}",
		"name", json_printable(record->name),
		"id", json_printable(record->id),
		"digest", json_printable(record->digest[0] ? record->digest : NULL),
		"platform", json_printable(record->platform[0] ? record->platform : NULL),
		"added", json_printable(record->added),
		"bytes", (json_int_t)measure(call, record),
		"layers", json_printable_list(&layers),
		"env", json_printable_list(&record->env));
	/* clang-format on */
}

static const char *id_digits(const struct image_record *record)
{
	return after_prefix(record->id, DIGEST_PREFIX) ?: "";
}

int commands_ls(struct call *call, struct error *err)
{
	struct image_record *records = NULL;
	size_t count = 0;
	if (load_all(call, &records, &count, err) < 0)
		return err->code;
	if (call->is_json) {
		json_t *rows = json_array();
		for (size_t i = 0; i < count; i++)
			json_array_append_new(rows, describe(call, &records[i]));
		int status =
			json_write(STDOUT_FILENO, json_pack("{si so}", "version",
							    JSON_FORMAT_VERSION, "images", rows));
		return status < 0 ? fail(err, status, "write to standard output") : 0;
	}
	if (count > 0)
		console_print("%-*s %10s  %-10s  %s", SHORT_ID_DIGITS, "ID", "SIZE", "ADDED",
			      "NAME");
	else
		console_say("there are no images. To get one: hutch image pull NAME");
	for (size_t i = 0; i < count; i++)
		console_print("%.*s %6.1f MiB  %.10s  %s", SHORT_ID_DIGITS, id_digits(&records[i]),
			      (double)measure(call, &records[i]) / MIB, records[i].added,
			      records[i].name);
	return 0;
}

/* Returns 1 if there was such a record. */
static int forget(struct call *call, const char *name, struct error *err)
{
	if (!name || call->image_store.fd < 0)
		return 0;
	if (unlinkat(call->image_store.fd, images_record_path(&call->pool, name), 0) == 0)
		return 1;
	return errno == ENOENT ? 0 : fail(err, -errno, "remove %s", name);
}

static int forget_by_id(struct call *call, const char *typed, struct error *err)
{
	const char *digits = after_prefix(typed, DIGEST_PREFIX) ?: typed;
	struct image_record *records = NULL;
	size_t count = 0;
	if (strlen(digits) < SHORT_ID_DIGITS || digits[strspn(digits, "0123456789abcdef")])
		return 0;
	int status = load_all(call, &records, &count, err);
	for (size_t i = 0; status >= 0 && i < count; i++)
		if (after_prefix(id_digits(&records[i]), digits))
			status = forget(call, records[i].name, err);
	return status;
}

/* The path that an image came from need not be there any more. */
static int remove_one(struct call *call, const char *typed, struct error *err)
{
	struct image_name name = { 0 };
	struct image_source source = { 0 };
	if (!paths_is_image(typed))
		image_name_parse(&call->pool, typed, &name, err);
	image_source_locate(&call->pool, &(struct policy){ 0 }, typed, &source, err);
	int status = forget(call, name.full, err);
	if (status == 0)
		status = forget(call, source.name, err);
	if (status == 0)
		status = forget_by_id(call, typed, err);
	return status ?: refuse(err, "there is no image %s. To see them: hutch image ls", typed);
}

int commands_rm(struct call *call, struct error *err)
{
	int status = 0;
	for (size_t i = 0; status >= 0 && i < call->names.count; i++)
		status = remove_one(call, call->names.items[i], err);
	struct error untidy;
	int kept = call->image_store.fd < 0 ? 0 : image_store_tidy(&call->image_store, &untidy);
	if (kept < 0 && status >= 0) {
		*err = untidy;
		return kept;
	}
	if (kept > 0 && status >= 0)
		console_say(
			"layers that a sandbox uses stay for now. A later pull, import or rm frees them");
	return status < 0 ? status : 0;
}
