#include "front/batch/prepared.h"

#include "front/lib/lib.h"

/* A job's variables would otherwise stay in the server's arguments, and in each later init. */
static struct strings without_variables(struct pool *pool, const struct strings *words)
{
	struct strings rest = { 0 };
	for (size_t i = 0; i < words->count; i++)
		if (!after_prefix(words->items[i], "--env="))
			strings_add(pool, &rest, words->items[i]);
	return rest;
}

/* A spare serves any time limit. */
static struct key key_of(const struct strings *words)
{
	struct key key = table_key("policy", "", 0);
	for (size_t i = 0; i < words->count; i++)
		if (!after_prefix(words->items[i], "--timeout="))
			key = table_key(key.text, words->items[i], strlen(words->items[i]));
	return key;
}

/* It takes the place of another policy that was seen only once, if there is one. */
static void remember(struct prepared_set *set, struct key key)
{
	for (size_t i = 0; i < PREPARED_POLICIES_MAX; i++) {
		struct prepared_entry *entry = &set->entries[set->next++ % PREPARED_POLICIES_MAX];
		if (!entry->prepared) {
			entry->key = key;
			return;
		}
	}
}

static const hutch_prepared *find(struct prepared_set *set, const hutch_policy *policy)
{
	AUTO_POOL struct pool pool = { 0 };
	const hutch_policy common = { .words = without_variables(&pool, &policy->words) };
	if (pool.failed)
		return NULL;
	const struct key key = key_of(&common.words);
	for (struct prepared_entry *entry = set->entries;
	     entry < set->entries + PREPARED_POLICIES_MAX; entry++) {
		if (!same(entry->key.text, key.text))
			continue;
		if (!entry->prepared)
			hutch_prepare(&common, set->spares, &entry->prepared);
		return entry->prepared;
	}
	remember(set, key);
	return NULL;
}

int prepared_set_run(struct prepared_set *set, const hutch_policy *policy,
		     const char *const *command, hutch_process **process)
{
	const hutch_prepared *prepared = find(set, policy);
	if (prepared && lib_run_prepared(prepared, &policy->words, command, process) == 0)
		return 0;
	return hutch_run(policy, command, process);
}

void prepared_set_close(struct prepared_set *set)
{
	for (size_t i = 0; i < PREPARED_POLICIES_MAX; i++)
		hutch_prepared_free(set->entries[i].prepared);
	*set = (struct prepared_set){ 0 };
}
