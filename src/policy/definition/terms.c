/*
 * The terms map the digest of each setting to its option's name, or to "" if the sandbox is no
 * looser without that setting. For an amount, they map the option's name to its value.
 */
#include "policy/definition/terms.h"

#include <sha2.h>

#include "base/path.h"
#include "net/rules/presets.h"
#include "policy/definition/merge.h"
#include "policy/paths.h"
#include "workspace/git/worktrees.h"

/* Others that need trust may guard as well, as `isolation`, `push`, `secret` and `workspace` do. */
static const char *const ONLY_GRANT[] = { "any-credential", "ask",    "gpu", "host-port", "nested",
					  "publish",        "socket", "ssh", "sudo",      NULL };

struct file {
	struct pool *pool;
	const struct setting *settings;
	size_t count;
	const char *folder, *top;
	struct strings subjects; /* for each setting, what a later one could override; or "" */
};

const char *terms_digest(struct pool *pool, const char *text)
{
	char hex[SHA256_DIGEST_STRING_LENGTH];
	return pool_string(pool, SHA256Data((const uint8_t *)text, strlen(text), hex));
}

static bool is_amount(const struct option_spec *option)
{
	return option->effect == EFFECT_BY_AMOUNT || same(option->name, "min-package-age");
}

static bool names_a_path(const struct setting *setting)
{
	enum value_kind kind = setting->option->value;
	return kind == VALUE_PATH || kind == VALUE_GRANT || kind == VALUE_PATTERN ||
	       (kind == VALUE_IMAGE && paths_is_image(setting->value));
}

static const char *host_path(struct pool *pool, const struct setting *setting)
{
	if (setting->option->value == VALUE_IMAGE)
		return paths_without_transport(setting->value);
	return setting->option->value == VALUE_GRANT ? setting_grant_path(pool, setting->value)
						     : setting->value;
}

static bool overlap(const char *a, const char *b)
{
	return path_within(a, b) || path_within(b, a);
}

static const char *find_subject(struct pool *pool, const struct setting *setting)
{
	const char *name = setting->option->name, *value = setting->value;
	if (setting->option->value == VALUE_GRANT)
		return setting_real_path(pool,
					 strstr(value, ":/") ? strstr(value, ":/") + 1 : value);
	if (setting->option->value == VALUE_PAIR)
		return pool_printf(pool, "%s %.*s", name, (int)strcspn(value, "="), value);
	return same(name, "setup") || same(name, "env-file") ? name : "";
}

static struct file file_of(struct pool *pool, const struct source *source)
{
	struct file file = { pool, source->settings.items, source->settings.count,
			     path_parent(pool, source->place.path) };
	file.top = worktrees_find_top(pool, file.folder) ?: file.folder;
	for (size_t i = 0; i < file.count; i++)
		strings_add(pool, &file.subjects, find_subject(pool, &file.settings[i]));
	return file;
}

/*
 * A path in the working tree is spelled from the file's folder, and any other from the root. Only a
 * leading ".." can be taken by its text: the folder has no link in it, but the rest may.
 */
static const char *spell(const struct file *file, const struct setting *setting)
{
	const char *path = host_path(file->pool, setting), *folder = file->folder;
	const char *below = after_prefix(setting->value, path) ? path_below(path, folder) : NULL;
	if (!names_a_path(setting) || !below)
		return pool_printf(file->pool, "=%s", merge_value(setting));
	const char *rest = below, *dest = setting->value + strlen(path);
	for (; after_prefix(rest, "../") || same(rest, ".."); rest += rest[2] ? 3 : 2)
		folder = path_parent(file->pool, folder);
	if (path_within(folder, file->top) && !strstr(rest, "/.."))
		return pool_printf(file->pool, "./%s%s", below, dest);
	return pool_printf(file->pool, "=%s%s%s%s", folder, rest[0] && folder[1] ? "/" : "", rest,
			   dest);
}

/* Where order matters, a setting's place among its rivals is part of it. */
static const char *key_of(const struct file *file, size_t index, const char *name)
{
	const struct setting *setting = &file->settings[index];
	const struct strings *subjects = &file->subjects;
	size_t rank = 0;
	for (size_t i = 0; index < subjects->count && subjects->items[index][0] && i < index; i++)
		rank += same(subjects->items[i], subjects->items[index]);
	for (size_t i = index + 1; setting_has_name(setting, "publish") && i < file->count; i++)
		rank += file->settings[i].option == setting->option &&
			same(file->settings[i].value, "none");
	return terms_digest(file->pool,
			    pool_printf(file->pool, "%s %zu %s", name, rank, spell(file, setting)));
}

/* A share may cover part of another, or make a part of the project read-only. */
static bool is_lone_share(const struct file *file, size_t index)
{
	const struct setting *setting = &file->settings[index];
	const struct strings *subjects = &file->subjects;
	if (subjects->count < file->count || strstr(setting->value, ":/") ||
	    (setting_has_name(setting, "read") && path_within(subjects->items[index], file->top)))
		return false;
	for (size_t i = 0; i < file->count; i++) {
		const struct setting *other = &file->settings[i];
		if (i == index || other->option->effect != EFFECT_LOOSENS || !names_a_path(other))
			continue;
		const char *path =
			subjects->items[i][0] == '/'
				? subjects->items[i]
				: setting_real_path(file->pool, host_path(file->pool, other));
		if (overlap(path, subjects->items[index]))
			return false;
	}
	return true;
}

/* A secret, from whichever source, opens all of a host that no rule names. */
static bool narrows_a_host(struct pool *pool, const char *value)
{
	struct network_policy network = { 0 };
	if (network_read_allow(pool, &network, value, &(struct error){ 0 }) < 0)
		return true;
	for (const struct rule *rule = network.allow.items;
	     rule < network.allow.items + network.allow.count; rule++)
		if (rule->path.exact && !rule_is_preset_path(rule))
			return true;
	return false;
}

static bool can_go(const struct file *file, size_t index)
{
	const struct setting *setting = &file->settings[index];
	if (setting->is_off)
		return setting->option->effect == EFFECT_TIGHTENS;
	if (setting->option->value == VALUE_GRANT && !setting_has_name(setting, "socket"))
		return is_lone_share(file, index);
	if (setting_has_name(setting, "allow"))
		return !narrows_a_host(file->pool, setting->value);
	if (setting_has_name(setting, "env"))
		return !strchr(setting->value, '=');
	return setting_has_name(setting, "ask-timeout") ||
	       (listed(ONLY_GRANT, setting->option->name) && !same(setting->value, "none"));
}

void terms_add(struct pool *pool, const struct source *source, json_t *terms)
{
	const struct file file = file_of(pool, source);
	for (size_t i = 0; i < file.count; i++) {
		const struct option_spec *option = file.settings[i].option;
		if (is_amount(option)) {
			records_set(pool, terms, option->name, file.settings[i].value);
			continue;
		}
		bool is_optional = can_go(&file, i);
		records_set(pool, terms, key_of(&file, i, option->name),
			    is_optional ? "" : option->name);
		if (is_optional && same(option->name, "write"))
			records_set(pool, terms, key_of(&file, i, "read"), "");
	}
}

/* By default, the disk has no limit but its reserve. */
static bool keeps_amount(struct setting *trusted, const struct setting *now,
			 const struct setting_list *below)
{
	if (now)
		return !merge_loosens(now, &(struct setting_list){ trusted, 1 });
	if (setting_has_name(trusted, "disk") && !merge_find(below, "disk"))
		return same(trusted->value, "none");
	return same(trusted->value, "none") || merge_loosens(trusted, below);
}

struct terms_difference terms_compare(struct pool *pool, const json_t *terms,
				      const struct source *source,
				      const struct setting_list *grants,
				      const struct setting_list *below,
				      const struct setting_list *all)
{
	struct terms_difference difference = { 0 };
	const struct file file = file_of(pool, source);
	struct strings kept = { 0 };
	for (const struct option_spec *option = OPTIONS; option->name; option++) {
		struct setting trusted = { option, records_get(terms, option->name) };
		if (trusted.value &&
		    keeps_amount(&trusted, merge_find(&source->settings, option->name), below))
			strings_add(pool, &kept, option->name);
	}
	for (size_t i = 0; i < file.count; i++) {
		const struct setting *setting = &file.settings[i];
		const char *key = is_amount(setting->option)
					  ? setting->option->name
					  : key_of(&file, i, setting->option->name);
		if (!is_amount(setting->option) && records_get(terms, key))
			strings_add(pool, &kept, key);
		for (size_t j = 0; j < grants->count; j++)
			if (grants->items[j].option == setting->option &&
			    grants->items[j].value == setting->value && !strings_have(&kept, key))
				setting_list_add(pool, &difference.new_grants, *setting);
	}

	const char *key;
	json_t *value;
	json_object_foreach ((json_t *)terms, key, value)
		if (json_string_length(value) > 0 && !strings_have(&kept, key) &&
		    (!same(json_string_value(value), "allow") || merge_find(all, "secret")))
			difference.lost_guard = pool_string(
				pool, option_find(key) ? key : json_string_value(value));
	return difference;
}

bool terms_carry_over(struct pool *pool, const struct source *source, const char *top,
		      const char *other)
{
	const struct strings tops = { (const char *[]){ top }, 1 };
	for (size_t i = 0; i < source->settings.count; i++) {
		const struct setting *setting = &source->settings.items[i];
		const char *path;
		struct resolved place;
		if (setting->option->effect != EFFECT_LOOSENS || !names_a_path(setting))
			continue;
		if (paths_absolute(pool, host_path(pool, setting), &path, &(struct error){ 0 }) < 0)
			return false;
		resolve_path(pool, path, &place);
		if (resolved_link_in(&place, &tops) ||
		    (!path_within(place.path, top) && overlap(place.path, other)))
			return false;
	}
	return true;
}
