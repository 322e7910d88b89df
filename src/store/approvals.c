#include "store/approvals.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "net/rules/host.h"

#define FILE_NAME "approvals.json"
#define DRAFT_NAME "approvals.json.new"

static bool lists_hosts(const json_t *hosts)
{
	for (size_t i = 0; i < json_array_size(hosts); i++) {
		const char *name = json_string_value(json_array_get(hosts, i));
		struct host host;
		if (!name || !host_parse(name, strlen(name), &host) || !same(host.name, name))
			return false;
	}
	return json_is_array(hosts);
}

static int check_document(const json_t *document, struct error *err)
{
	json_t *projects = json_object_get(document, "projects"), *hosts;
	if (json_whole(document, "version") > APPROVALS_FORMAT_VERSION)
		return refuse(err, "a later version of hutch wrote it");
	if (json_whole(document, "version") < 1 || !json_is_object(projects))
		return refuse(err, "it lacks \"version\" or \"projects\"");
	const char *project;
	json_object_foreach (projects, project, hosts)
		if (!lists_hosts(hosts))
			return refuse(err,
				      "the entry for %.200s is not a list of hosts, in lower case",
				      project);
	return 0;
}

json_t *approvals_parse(const char *bytes, size_t size, struct error *err)
{
	json_error_t problem;
	json_t *document = json_loadb(bytes, size, JSON_REJECT_DUPLICATES, &problem);
	int status = document ? check_document(document, err)
			      : refuse(err, "line %d: %s", problem.line, problem.text);
	json_t *projects = status == 0 ? json_incref(json_object_get(document, "projects")) : NULL;
	json_decref(document);
	return projects;
}

json_t *approvals_load(const char *state_folder, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	AUTO_TEXT struct text text = { 0 };
	const char *path = path_join(&pool, state_folder, FILE_NAME);
	int status = read_exact(AT_FDCWD, path, APPROVALS_BYTES_MAX, &text);
	if (status < 0) {
		fail(err, status, "read %s", path);
		return status == -ENOENT ? json_object() : NULL;
	}
	json_t *projects = approvals_parse(text_string(&text), text.size, err);
	if (!projects) {
		error_prefix(err, "%s", path);
		error_advise(err, "Mend it, or remove it to be asked afresh");
	}
	return projects;
}

static int save(int folder_fd, json_t *projects)
{
	json_t *document =
		json_pack("{si sO}", "version", APPROVALS_FORMAT_VERSION, "projects", projects);
	char *text = json_dumps(document, JSON_INDENT(2));
	json_decref(document);
	if (!text)
		return -ENOMEM;
	size_t size = strlen(text);
	AUTO_CLOSE int fd = size >= APPROVALS_BYTES_MAX
				    ? -EFBIG
				    : create_exact(folder_fd, DRAFT_NAME, O_WRONLY | O_TRUNC, 0600);
	int status = fd < 0 ? fd : write_all(fd, text, size);
	status = status ?: write_all(fd, "\n", 1);
	free(text);
	if (status == 0 &&
	    (fsync(fd) < 0 || renameat(folder_fd, DRAFT_NAME, folder_fd, FILE_NAME) < 0))
		return -errno;
	return status;
}

static int remove_host(json_t *hosts, const char *host)
{
	int count = 0;
	for (size_t i = json_array_size(hosts); i-- > 0;)
		if (same(json_string_value(json_array_get(hosts, i)), host))
			count += json_array_remove(hosts, i) == 0;
	return count;
}

/* With no project, it takes the host out of all. Returns the number of changes. */
static int edit(json_t *projects, const char *project, const char *host)
{
	json_t *hosts;
	if (project) {
		if (!json_object_get(projects, project))
			json_object_set_new(projects, project, json_array());
		hosts = json_object_get(projects, project);
		remove_host(hosts, host);
		return json_array_append_new(hosts, json_string(host)) == 0 ? 1 : -ENOMEM;
	}
	int count = 0;
	json_object_foreach (projects, project, hosts)
		count += remove_host(hosts, host);
	return count;
}

static int change(const char *state_folder, const char *project, const char *host,
		  struct error *err)
{
	AUTO_CLOSE int folder_fd = open_exact(AT_FDCWD, state_folder, O_RDONLY | O_DIRECTORY);
	if (folder_fd == -ENOENT && !project)
		return 0;
	if (folder_fd < 0 || flock(folder_fd, LOCK_EX) < 0)
		return fail(err, -errno, "lock %s", state_folder);
	json_t *projects = approvals_load(state_folder, err);
	if (!projects)
		return err->code;
	int count = edit(projects, project, host),
	    status = count > 0 ? save(folder_fd, projects) : count;
	json_decref(projects);
	return status < 0 ? fail(err, status, "write %s/" FILE_NAME, state_folder) : count;
}

int approvals_add(const char *state_folder, const char *project, const char *host,
		  struct error *err)
{
	return change(state_folder, project, host, err) < 0 ? err->code : 0;
}

int approvals_forget(const char *state_folder, const char *host, struct error *err)
{
	return change(state_folder, NULL, host, err);
}
