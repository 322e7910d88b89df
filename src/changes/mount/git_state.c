#include "changes/mount/git_state.h"

#include "base/fd.h"
#include "base/path.h"
#include "plan/core/builder.h"
#include "workspace/git/lines.h"
#include "workspace/workspace.h"

#define GIT_FILE_BYTES_MAX (256 * MIB)

static const char *read_git_file(struct pool *pool, const char *folder, const char *name)
{
	AUTO_TEXT struct text text = { 0 };
	return read_exact(AT_FDCWD, path_join(pool, folder, name), GIT_FILE_BYTES_MAX, &text) == 0
		       ? pool_text(pool, &text)
		       : NULL;
}

static bool has_git_file(struct pool *pool, const struct layer *layer, const char *folder,
			 const char *name)
{
	size_t root = layer->root_count - 1;
	const char *below = path_below(path_join(pool, folder, name), layer->roots[root]);
	return below && layer_has(layer, path_join(pool, layer_root_name(root), below));
}

static bool set_fact(struct layer *layer, const char *key, const char *value)
{
	if (same(records_get(layer->metadata, key) ?: "", value ?: ""))
		return false;
	if (value)
		records_set(&layer->pool, layer->metadata, key, value);
	else
		json_object_del(layer->metadata, key);
	return true;
}

bool git_state_note_checkout(struct layer *layer)
{
	AUTO_POOL struct pool pool = { 0 };
	struct gitrepo repo = { 0 };
	for (const char *top = layer->roots[0];
	     !gitrepo_open(&pool, top, &repo) && layer->root_count > 1 && strlen(top) > 1;)
		top = path_parent(&pool, top);
	if (!repo.top || has_git_file(&pool, layer, repo.git_dir, "index") ||
	    has_git_file(&pool, layer, repo.git_dir, "HEAD"))
		return false;
	const char *head = gitlines_ref(&pool, read_git_file(&pool, repo.git_dir, "HEAD")),
		   *branch = after_prefix(head ?: "", "ref: ");
	if (branch && (!after_prefix(branch, "refs/") || strstr(branch, "..") ||
		       has_git_file(&pool, layer, repo.common_dir, branch)))
		return false;
	const char *commit =
		branch ? gitlines_ref(&pool, read_git_file(&pool, repo.common_dir, branch)) : head;
	json_t *packed = branch && !commit
				 ? gitlines_packed(&pool, read_git_file(&pool, repo.common_dir,
									"packed-refs"))
				 : NULL;
	bool is_news = set_fact(layer, LAYER_HEAD, head);
	is_news |= set_fact(layer, LAYER_COMMIT, packed ? records_get(packed, branch) : commit);
	json_decref(packed);
	return is_news;
}

static const char *config_key(struct pool *pool, const char *kind, const struct config_copy *copy)
{
	return pool_printf(pool, "%s %s", kind, copy->host_path);
}

int git_state_resume_configs(const struct layer *layer, json_t **configs, struct plan *plan,
			     struct error *err)
{
	if (!(*configs = records_load(layer->data_fd, LAYER_CONFIGS, err)))
		return error_prefix(err, "the sandbox '%s'", layer->name);
	for (size_t i = 0; i < plan->guarded.copy_count; i++) {
		const char *wanted = records_get(
			*configs, config_key(&plan->pool, "wanted", &plan->guarded.copies[i]));
		if (wanted)
			plan_resume_config(plan, &plan->guarded.copies[i], wanted);
	}
	return 0;
}

static void keep_config(json_t *configs, struct pool *pool, const char *kind,
			const struct config_copy *copy, const struct gitconfig *config)
{
	AUTO_TEXT struct text text = { 0 };
	gitconfig_write(config, &text);
	if (!records_get(configs, config_key(pool, kind, copy)))
		records_set(pool, configs, config_key(pool, kind, copy), text_string(&text));
}

void git_state_keep_configs(const struct layer *layer, json_t *configs,
			    const struct live_guards *live, int scratch_fd, struct result *result)
{
	AUTO_POOL struct pool scratch = { 0 };
	struct pool *pool = &scratch;
	for (const struct config_copy *copy = live->guarded.copies;
	     copy < live->guarded.copies + live->guarded.copy_count; copy++) {
		AUTO_TEXT struct text shown = { 0 }, wanted = { 0 };
		gitconfig_write(&copy->shown, &shown);
		if (!path_holder(copy->host_path, &live->plan->layered) ||
		    read_exact(scratch_fd, copy->scratch_path, GITCONFIG_BYTES_MAX, &wanted) < 0 ||
		    (same(text_string(&shown), text_string(&wanted)) &&
		     !records_get(configs, config_key(pool, "wanted", copy))))
			continue;
		keep_config(configs, pool, "host", copy, &copy->host);
		keep_config(configs, pool, "shown", copy, &copy->shown);
		records_set(pool, configs, config_key(pool, "wanted", copy), text_string(&wanted));
	}
	struct error err;
	if (json_object_size(configs) > 0 &&
	    records_save(layer->data_fd, LAYER_CONFIGS, configs, false, &err) < 0)
		result_deny(result, ACTION_HELD_BACK, "", "changes to git config were not kept: %s",
			    err.text);
}
