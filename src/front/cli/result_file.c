#include "front/cli/result_file.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/json_output.h"
#include "base/path.h"
#include "policy/options.h"
#include "policy/paths.h"

static int open_stream(const char *typed)
{
	/* A copy of the descriptor shares its offset, so the result comes after what is there. */
	const char *name = path_name(typed);
	int fd = same(name, "stdout") ? STDOUT_FILENO : -1;
	if (same(name, "stderr"))
		fd = STDERR_FILENO;
	if (name[0] >= '0' && name[0] <= '9')
		fd = (int)strtol(name, NULL, 10);
	if (fd < 0)
		return open_trusted(AT_FDCWD, typed, O_WRONLY);
	int copy = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	return copy < 0 ? -errno : copy;
}

int result_file_open(struct result_file *file, struct policy *policy, struct error *err)
{
	*file = (struct result_file){ .fd = -1 };
	const char *typed = policy->result_path;
	if (!typed)
		return 0;
	if (paths_is_stream(typed)) {
		file->fd = open_stream(typed);
		return file->fd < 0 ? fail(err, file->fd, "open --result %s", typed) : 0;
	}

	struct resolved place;
	int status = paths_resolve(&policy->pool, policy, typed, &place, err);
	if (status < 0 && (status != -ENOENT || !place.path))
		return error_prefix(err, "--result %s", typed);

	if (status == 0 && !S_ISREG(place.st.st_mode))
		return refuse(err, "--result %s: something other than a plain file is there",
			      typed);

	file->path = place.path;
	file->fd = create_exact(AT_FDCWD, place.path, O_WRONLY | O_TRUNC | O_NONBLOCK, 0666);
	return file->fd < 0 ? fail(err, file->fd, "create --result %s", typed) : 0;
}

static json_t *limits_json(const struct result *result)
{
	json_t *limits = json_object();
	for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
		if (result->limits[limit] != ENFORCED_NOT)
			json_object_set_new(limits, option_for_limit(limit)->name,
					    json_string(enforcement_name(result->limits[limit])));
	if (result->bounds_temp)
		json_object_set_new(limits, "temp",
				    json_string(enforcement_name(ENFORCED_BY_KERNEL)));
	return limits;
}

static json_t *denials_json(const struct result *result)
{
	json_t *denials = json_array();
	for (size_t i = 0; i < result->denial_count; i++) {
		const struct denial *denial = &result->denials[i];
		json_array_append_new(denials,
				      json_pack("{ss so so}", "action", action_name(denial->action),
						"target", json_printable(denial->target), "message",
						json_printable(denial->message)));
	}
	return denials;
}

/* No cover keeps a command in a lasting sandbox from putting a file of its own in this one's place.
 */
static int take_place_back(const char *path, int *fd)
{
	AUTO_POOL struct pool pool = { 0 };
	struct stat ours, there;
	if (fstat(*fd, &ours) == 0 && stat_exact(AT_FDCWD, path, &there) == 0 &&
	    ours.st_dev == there.st_dev && ours.st_ino == there.st_ino)
		return ftruncate(*fd, 0) < 0 ? -errno : 0;
	AUTO_CLOSE int folder_fd = open_exact(AT_FDCWD, path_parent(&pool, path), O_PATH);
	unlinkat(folder_fd, path_name(path), 0);
	close_fd(fd);
	*fd = folder_fd < 0 ? folder_fd
			    : create_exact(folder_fd, path_name(path), O_WRONLY | O_EXCL, 0666);
	return *fd < 0 ? *fd : 0;
}

int result_file_write(struct result_file *file, const struct result *result, struct error *err)
{
	AUTO_CLOSE int fd = take_fd(&file->fd);
	if (fd < 0)
		return 0;

	const char *error_code =
		result->outcome == OUTCOME_ERROR ? error_kind_name(result->error_kind) : NULL;
	/* clang-format off */
	json_t *document = json_pack("{si sb ss si ss? so sI sI sI sf so so so so}",
		"version", JSON_FORMAT_VERSION,
		"started", result->started,
		"outcome", outcome_name(result->outcome),
		"exit_code", result->exit_code,
		"error_code", error_code,
		"message", json_printable(result->message),
		"wall_ms", (json_int_t)result->wall_ms,
		"cpu_ms", (json_int_t)result->cpu_ms,
		"peak_memory_bytes", (json_int_t)result->peak_memory_bytes,
		"scope_ms", (double)result->scope_us / 1000,
		"sandbox", json_printable(result->sandbox),
		"denials", denials_json(result),
		"layers", json_printable_list(&result->layers),
		"limits", limits_json(result));
	/* clang-format on */

	int status = file->path ? take_place_back(file->path, &fd) : 0;
	int written = json_write(fd, document);
	status = status < 0 ? status : written;
	return status < 0 ? fail(err, status, "write the result") : 0;
}
