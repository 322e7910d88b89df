#include "policy/definition/merge.h"

#include "base/host.h"

/* Settings that undo those of another option beneath them. */
static const struct {
	const char *name;
	bool is_off;
	const char *undone[5];
} CONFLICTS[] = {
	{ "workspace", false, { "no-workspace" } },
	{ "no-workspace", false, { "workspace" } },
	{ "cow", true, { "cow-copy", "name" } },
	{ "ask", true, { "ask-timeout" } },
};

static bool clears(const struct setting *setting)
{
	return same(setting->value, "none") &&
	       listed((const char *const[]){ "image", "setup", "publish", NULL },
		      setting->option->name);
}

/* Whether two values of publish end with the same port inside, or the same range. */
static bool publishes_same(const char *upper, const char *lower)
{
	upper = strrchr(upper, ':') ? strrchr(upper, ':') + 1 : upper;
	lower = strrchr(lower, ':') ? strrchr(lower, ':') + 1 : lower;
	size_t size = strcspn(upper, "/");
	return size == strcspn(lower, "/") && strncmp(upper, lower, size) == 0;
}

static bool overrides(const struct setting *upper, const struct setting *lower)
{
	const struct option_spec *option = upper->option;
	if (option != lower->option) {
		for (size_t i = 0; i < COUNT_OF(CONFLICTS); i++)
			if (CONFLICTS[i].is_off == upper->is_off &&
			    same(CONFLICTS[i].name, option->name))
				return listed(CONFLICTS[i].undone, lower->option->name);
		return false;
	}
	if (!option->is_list || clears(upper))
		return true;
	if (same(option->name, "publish"))
		return publishes_same(upper->value, lower->value);
	if (option->value != VALUE_PAIR)
		return option->value != VALUE_SCRIPT && same(upper->value, lower->value);
	size_t size = strcspn(upper->value, "=");
	return size == strcspn(lower->value, "=") && strncmp(upper->value, lower->value, size) == 0;
}

static void drop_overridden(struct setting_list *list, const struct setting *upper)
{
	size_t kept = 0;
	for (size_t i = 0; i < list->count; i++)
		if (!overrides(upper, &list->items[i]))
			list->items[kept++] = list->items[i];
	list->count = kept;
}

/* Whether a later setting of the same source turns this switch off. */
static bool is_turned_off(const struct setting_list *source, size_t index)
{
	for (size_t i = index; i < source->count; i++)
		if (source->items[i].is_off &&
		    source->items[i].option == source->items[index].option)
			return true;
	return false;
}

void merge_settings(struct pool *pool, struct setting_list *list, const struct setting_list *above)
{
	for (size_t i = 0; i < above->count; i++)
		drop_overridden(list, &above->items[i]);
	for (size_t i = 0; i < above->count; i++)
		if (clears(&above->items[i]))
			drop_overridden(list, &above->items[i]);
		else if (above->items[i].option->argument || !is_turned_off(above, i))
			setting_list_add(pool, list, above->items[i]);
}

/* This waits for the last source, since that may bring the workspace back, and must find its
 * guards. */
void merge_finish(struct setting_list *list)
{
	const struct setting *none = merge_find(list, "no-workspace");
	size_t kept = 0;
	for (size_t i = 0; none && i < list->count; i++)
		if (!listed((const char *const[]){ "cow", "cow-copy", "name", NULL },
			    list->items[i].option->name) ||
		    list->items[i].source == SETTING_FROM_FLAG || &list->items[i] > none)
			list->items[kept++] = list->items[i];
	list->count = none ? kept : list->count;
}

const struct setting *merge_find(const struct setting_list *list, const char *name)
{
	for (size_t i = list->count; i-- > 0;)
		if (same(list->items[i].option->name, name))
			return &list->items[i];
	return NULL;
}

static uint64_t amount(const struct setting *setting)
{
	uint64_t value = LIMIT_NONE;
	if (!same(setting->value, "none"))
		units_parse(setting->option->unit, setting->value, &value, &(struct error){ 0 });
	return value;
}

static uint64_t package_age_ms(const struct setting *setting)
{
	uint64_t value = 0;
	units_parse(UNIT_MILLISECONDS, setting->value, &value, &(struct error){ 0 });
	return value;
}

static uint64_t default_amount(enum limit limit)
{
	switch (limit) {
	case LIMIT_MEMORY:
		return host_ram_bytes() / 100 * LIMITS_DEFAULT_MEMORY_PERCENT;
	case LIMIT_PIDS:
		return LIMITS_DEFAULT_PIDS;
	case LIMIT_DISK:
		/* It also sizes the private folders, which lie in memory. */
		return host_ram_bytes() / LIMITS_DEFAULT_TEMP_SHARE_OF_RAM;
	default:
		return LIMIT_NONE;
	}
}

static bool undoes_a_guard(const struct setting *setting, const struct setting_list *below)
{
	for (size_t i = 0; i < below->count; i++)
		if (below->items[i].option->effect == EFFECT_TIGHTENS &&
		    overrides(setting, &below->items[i]))
			return true;
	return false;
}

bool merge_loosens(const struct setting *setting, const struct setting_list *below)
{
	const struct option_spec *option = setting->option;
	if (option->effect == EFFECT_BY_AMOUNT) {
		const struct setting *earlier = merge_find(below, option->name);
		return amount(setting) >
		       (earlier ? amount(earlier) : default_amount(option->limit));
	}
	const struct setting *age = merge_find(below, "min-package-age");
	if (age && age->option == option)
		return package_age_ms(setting) < package_age_ms(age);
	if (same(option->name, "publish") && clears(setting))
		return false;
	if (setting->is_off)
		return option->effect == EFFECT_TIGHTENS && undoes_a_guard(setting, below);
	return option->effect == EFFECT_LOOSENS;
}

const char *merge_value(const struct setting *setting)
{
	if (setting->option->argument)
		return setting->value;
	return setting->is_off ? "false" : "true";
}

const char *merge_brief_value(struct pool *pool, const struct setting *setting)
{
	const char *value = merge_value(setting);
	bool has_text = setting->option->value == VALUE_PAIR && !setting->option->read_network;
	return has_text ? pool_copy(pool, value, strcspn(value, "=")) : value;
}
