#include "policy/definition/setting.h"

#include "policy/definition/merge.h"
#include "policy/paths.h"

const char *setting_grant_path(struct pool *pool, const char *value)
{
	const char *colon = strstr(value, ":/");
	return colon ? pool_copy(pool, value, (size_t)(colon - value)) : value;
}

const char *setting_real_path(struct pool *pool, const char *typed)
{
	const char *path;
	struct resolved place;
	if (paths_absolute(pool, typed, &path, &(struct error){ 0 }) < 0)
		return "/";
	resolve_path(pool, path, &place);
	return place.path;
}

const char *setting_list_workspace(struct pool *pool, const struct setting_list *list)
{
	if (merge_find(list, "no-workspace"))
		return NULL;
	const struct setting *workspace = merge_find(list, "workspace");
	return setting_real_path(pool, workspace ? workspace->value : ".");
}

void setting_list_real_paths(struct pool *pool, const struct setting_list *list, const char *name,
			     struct strings *paths)
{
	for (const struct setting *one = list->items; one < list->items + list->count; one++) {
		if (!setting_has_name(one, name))
			continue;
		bool is_grant = one->option->value == VALUE_GRANT;
		const char *typed = is_grant ? setting_grant_path(pool, one->value) : one->value;
		strings_add(pool, paths, setting_real_path(pool, typed));
	}
}
