#include "front/batch/prepared.h"

#include "front/lib/lib.h"

static struct key key_of(const hutch_policy *policy)
{
	struct key key = table_key("policy", "", 0);
	for (size_t i = 0; i < policy->words.count; i++)
		if (!after_prefix(policy->words.items[i], "--env="))
			key = table_key(key.text, policy->words.items[i],
					strlen(policy->words.items[i]));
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
	const struct key key = key_of(policy);
	for (struct prepared_entry *entry = set->entries;
	     entry < set->entries + PREPARED_POLICIES_MAX; entry++) {
		if (!same(entry->key.text, key.text))
			continue;
		if (!entry->prepared)
			hutch_prepare(policy, set->spares, &entry->prepared);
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
