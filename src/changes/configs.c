/* Merges what the sandbox did to its private copies of git config into the host's, key by key. */
#include "base/path.h"
#include "changes/review.h"
#include "supervisor/write_back.h"

static int parse_saved(struct review *review, const json_t *saved, const char *kind,
		       const char *path, struct gitconfig *config, struct error *err)
{
	const char *text =
		records_get(saved, pool_printf(&review->pool, "%s %s", kind, path)) ?: "";
	return gitconfig_parse(&review->pool, text, strlen(text), config, err);
}

static json_t *describe(const struct result *result, const char *name, bool is_applied,
			const char *shown, const char *wanted)
{
	json_t *held = json_array();
	for (size_t i = 0; i < result->denial_count; i++)
		json_array_append_new(held, json_printable(result->denials[i].target));
	return json_pack("{so sb so so so}", "path", json_printable(name), "applies", is_applied,
			 "held_back", held, "before", json_string_nocheck(shown), "after",
			 json_string_nocheck(wanted));
}

static void plan_config(struct review *review, const json_t *saved, const char *path, size_t root)
{
	struct pool *pool = &review->pool;
	struct change *change =
		review_touch(review, root, path_below(path, review->layer->roots[root]));
	const char *wanted = records_get(saved, pool_printf(pool, "wanted %s", path));
	AUTO_TEXT struct text current = { 0 }, edited = { 0 };
	if (!change || !S_ISREG(change->host.st_mode) || !change->is_same ||
	    tree_read(review->host_fds[root], change->path, GITCONFIG_BYTES_MAX, &current) < 0)
		return;

	struct config_copy copy = { .host_path = path };
	struct result result = { 0 };
	struct error err;
	int status = parse_saved(review, saved, "host", path, &copy.host, &err);
	if (status == 0)
		status = parse_saved(review, saved, "shown", path, &copy.shown, &err);
	if (status == 0)
		status = write_back_merge_config(&copy, wanted, review->takes_risks, &current,
						 &edited, &result, &err);
	if (status < 0)
		result_deny(&result, ACTION_HELD_BACK,
			    pool_printf(pool, "all of it, since %s", err.text), "%s", err.text);
	if (status > 0) {
		change->git_dir = &review->git_root;
		change_set_content(review, change, text_string(&edited), edited.size);
	}
	if (status > 0 || result.denial_count > 0)
		json_array_append_new(
			review->configs,
			describe(&result, review_name(review, change), status > 0,
				 records_get(saved, pool_printf(pool, "shown %s", path)) ?: "",
				 wanted));
	pool->failed |= edited.failed;
	result_free(&result);
}

int configs_plan(struct review *review, struct error *err)
{
	json_t *saved = records_load(review->layer->data_fd, LAYER_CONFIGS, err), *value;
	if (!saved)
		return error_prefix(err, "the sandbox '%s'", review->layer->name);
	const char *key, *path;
	json_object_foreach (saved, key, value)
		for (size_t i = 0;
		     (path = after_prefix(key, "wanted ")) && i < review->layer->root_count; i++)
			if (path_within(path, review->layer->roots[i]))
				plan_config(review, saved, path, i);
	json_decref(saved);
	return 0;
}
