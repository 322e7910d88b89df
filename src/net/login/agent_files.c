#include "net/login/agent_files.h"

#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/random.h"
#include "net/login/lend.h"
#include "net/login/template.h"
#include "net/login/tokens.h"
#include "plan/core/builder.h"

#define FILE_BYTES_MAX (4 * MIB)
#define DRAFT_NAME_BYTES 8

/* Beside a kept folder: an empty file, which says that its tokens have been moved. */
#define MOVED_SUFFIX ".moved"

struct folder {
	struct plan *plan;
	const struct agent_login *login;
	struct login_place place;
	int fd;
};

struct agent_file {
	const char *name;
	json_t *template, *content;
	json_t *found;  /* the content as it was */
	bool is_usable; /* it was a JSON object, or missing */
};

#define AUTO_AGENT_FILE __attribute__((cleanup(free_file)))

static void free_file(struct agent_file *file)
{
	json_decref(file->template);
	json_decref(file->content);
	json_decref(file->found);
}

static struct agent_file load_file(const struct folder *folder, const struct login_file *which)
{
	AUTO_TEXT struct text text = { 0 };
	struct agent_file file = { which->name, json_loads(which->template, 0, NULL) };
	int status =
		pool_note(&folder->plan->pool,
			  read_exact(folder->fd, which->name, FILE_BYTES_MAX, &text), which->name);
	const char *json = after_prefix(text_string(&text), "\xef\xbb\xbf") ?: text_string(&text);
	file.found = status == 0 ? json_loads(json, 0, NULL) : NULL;
	file.is_usable = json_is_object(file.found) || status == -ENOENT;
	if (!json_is_object(file.found)) {
		json_decref(file.found);
		file.found = json_object();
	}
	file.content = json_deep_copy(file.found);
	folder->plan->pool.failed |= !file.template || !file.content;
	return file;
}

/* Another run's agent may be reading it. */
static int replace_file(const struct folder *folder, const struct agent_file *file)
{
	struct pool *pool = &folder->plan->pool;
	const struct identity *identity = &folder->plan->identity;
	const char *draft = pool_printf(pool, ".hutch-%s", random_hex(pool, DRAFT_NAME_BYTES));
	AUTO_CLOSE int fd = create_exact(folder->fd, draft, O_WRONLY | O_EXCL, 0600);
	if (fd < 0)
		return fd;
	char *text = json_dumps(file->content, JSON_INDENT(2));
	int status = text ? write_all(fd, text, strlen(text)) : -ENOMEM;
	free(text);
	if (status == 0 &&
	    ((identity->by_root && fchown(fd, identity->host_uid, identity->host_gid) < 0) ||
	     renameat(folder->fd, draft, folder->fd, file->name) < 0))
		status = -errno;
	if (status < 0)
		unlinkat(folder->fd, draft, 0);
	return status;
}

static int save_file(const struct folder *folder, const struct agent_file *file, struct error *err)
{
	if (pool_check(&folder->plan->pool, err) < 0)
		return err->code;
	if (json_equal(file->content, file->found))
		return 0;
	int status = 0;
	if (json_object_size(file->content) > 0)
		status = replace_file(folder, file);
	else if (unlinkat(folder->fd, file->name, 0) < 0 && errno != ENOENT)
		status = -errno;
	return status < 0 ? fail(err, status, "write %s/%s", folder->place.kept->source, file->name)
			  : 0;
}

static bool has_placeholders(const struct folder *folder, const json_t *members)
{
	return same(json_text(members, "access_token"), folder->login->placeholder);
}

/* The file goes with them, since it may have an API key that came with the login. */
static int store_tokens(const struct folder *folder, const struct agent_file *file, json_t *stored,
			struct error *err)
{
	struct pool *pool = &folder->plan->pool;
	char *text = json_dumps(file->found, JSON_COMPACT);
	pool->failed |= !text;
	records_set(pool, stored, "file", text ?: "");
	free(text);
	records_set(pool, stored, "client_id", folder->login->client_id ?: "");
	if (pool_check(pool, err) < 0)
		return err->code;

	AUTO_CLOSE int store_fd = login_store_lock(folder->place.folder, err);
	AUTO_JSON json_t *earlier =
		store_fd < 0 ? NULL
			     : login_store_load(folder->place.folder, folder->place.name, err);
	if (!earlier)
		return err->code;
	return tokens_exist(earlier) ? 0
				     : login_store_save(store_fd, folder->place.name, stored, err);
}

/* If this is cut off at any point, the next run does it again. */
static int move_tokens(const struct folder *folder, struct error *err)
{
	struct plan *plan = folder->plan;
	const char *mark = pool_printf(&plan->pool, "%s" MOVED_SUFFIX, folder->place.kept->source);
	if (access(mark, F_OK) == 0)
		return 0;

	AUTO_AGENT_FILE struct agent_file file = load_file(folder, &folder->login->tokens);
	AUTO_JSON json_t *members = json_object(), *stored = json_object();
	template_read(file.template, file.found, members);
	if (!has_placeholders(folder, members) &&
	    tokens_take(&plan->pool, stored, members, time(NULL), err) == 0) {
		AUTO_JSON json_t *shown = tokens_show(folder->login, stored);
		template_fill(file.template, shown, TEMPLATE_MOVE, file.content);
		if (store_tokens(folder, &file, stored, err) < 0 ||
		    save_file(folder, &file, err) < 0)
			return err->code;
		plan_notice(plan,
			    "the login in this project's ~/%s has been moved out of the sandbox",
			    folder->login->folder);
	}
	if (pool_check(&plan->pool, err) < 0)
		return err->code;
	AUTO_CLOSE int fd = create_exact(AT_FDCWD, mark, O_WRONLY, 0600);
	return fd < 0 ? fail(err, fd, "create %s", mark) : 0;
}

/* An empty map if none applies; NULL on failure. */
static json_t *choose_login(const struct folder *folder, struct error *err)
{
	const struct login_place *place = &folder->place;
	const char *name = folder->login->name;
	json_t *stored = login_store_load(place->folder, LOGIN_USERS, err);
	if (!stored || tokens_exist(stored))
		return stored;
	json_decref(stored);
	if (!tokens_exist(stored = login_store_load(place->folder, place->name, err)))
		return stored;

	bool applies = place->scope == LOGIN_SCOPE_PROJECT;
	plan_notice(
		folder->plan,
		"this project has a login that was made inside its sandbox%s. To log in for all projects: hutch login %s",
		applies ? "" : ", which is not used beside a key", name);
	if (!applies)
		json_object_clear(stored);
	return stored;
}

static int update_settings(const struct folder *folder, bool is_logged_in, struct error *err)
{
	struct plan *plan = folder->plan;
	const struct step *kept = folder->place.kept;
	const char *name = folder->login->settings.name;
	if (!name ||
	    layout_step_at(&plan->layout, path_join(&plan->pool, kept->path, name)) != kept)
		return 0;
	AUTO_AGENT_FILE struct agent_file file = load_file(folder, &folder->login->settings);
	if (!file.is_usable)
		return 0;
	if (is_logged_in)
		template_fill(file.template, NULL, TEMPLATE_DEFAULTS, file.content);
	else
		template_erase(file.template, file.content);
	return save_file(folder, &file, err);
}

static int update_files(const struct folder *folder, const json_t *stored, struct error *err)
{
	AUTO_AGENT_FILE struct agent_file file = load_file(folder, &folder->login->tokens);
	AUTO_JSON json_t *members = json_object(), *shown = tokens_show(folder->login, stored);
	template_read(file.template, file.found, members);
	if (tokens_exist(stored))
		template_fill(file.template, shown, TEMPLATE_REPLACE, file.content);
	else if (has_placeholders(folder, members))
		template_erase(file.template, file.content);
	else
		return 0;
	return save_file(folder, &file, err) ?: update_settings(folder, tokens_exist(stored), err);
}

int agent_files_prepare(struct plan *plan, const int *step_fds, struct error *err)
{
	struct folder folder = { plan, plan->policy->network.login };
	if (login_place_find(&plan->pool, plan, &folder.place, err) < 0)
		return err->code;
	if (!folder.place.kept) {
		plan_notice(
			plan,
			"no login applies, since ~/%s/%s is not in a folder of --keep. To let the command use one that is there: --login none",
			folder.login->folder, folder.login->tokens.name);
		return 0;
	}

	folder.fd = step_fds[folder.place.kept - plan->layout.steps];
	if (move_tokens(&folder, err) < 0)
		return error_prefix(err, "--login %s", folder.login->name);
	AUTO_JSON json_t *stored = choose_login(&folder, err);
	if (!stored) {
		error_prefix(err, "--login %s", folder.login->name);
		return error_advise(err, "To forget that login: hutch logout %s",
				    folder.login->name);
	}

	/* What the last command left in the way must not keep the user from mending it inside. */
	if (update_files(&folder, stored, err) < 0)
		plan_notice(plan, "--login %s: %s", folder.login->name, err->text);
	return pool_check(&plan->pool, err);
}
