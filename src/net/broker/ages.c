#include "net/broker/ages.h"

#include <openssl/sha.h>
#include <search.h>
#include <stdio.h>

#include "base/units.h"
#include "net/broker_messages.h"
#include "store/log.h"

#define PROBES_MAX 8
#define PACKAGES_MAX 100000
#define SHOWN_BYTES 64 /* of a name or a version */

/* A publisher chooses the names, so the digest must be one that can't be made to collide. */
struct file_time {
	uint64_t digest[3];
	uint64_t time_s; /* 0 in a free slot */
};

/* Returns the name's own slot; or else one that it may take. */
static struct file_time *find_slot(const struct ages *ages, const char *name, struct file_time *key)
{
	unsigned char digest[SHA256_DIGEST_LENGTH];
	if (!ages->files || !SHA256((const unsigned char *)name, strlen(name), digest))
		return NULL;
	memcpy(key->digest, digest, sizeof(key->digest));
	struct file_time *oldest = NULL;
	for (size_t i = 0; i < PROBES_MAX; i++) {
		struct file_time *slot = &ages->files[(key->digest[0] + i) % AGES_FILES_MAX];
		if (memcmp(slot->digest, key->digest, sizeof(key->digest)) == 0)
			return slot;
		oldest = !oldest || slot->time_s < oldest->time_s ? slot : oldest;
	}
	return oldest;
}

void ages_remember(struct ages *ages, const char *name, uint64_t time_s)
{
	ages->files = ages->files ?: calloc(AGES_FILES_MAX, sizeof(*ages->files));
	struct file_time entry = { .time_s = time_s };
	struct file_time *slot = time_s == TIME_UNKNOWN ? NULL : find_slot(ages, name, &entry);
	if (slot)
		*slot = entry;
}

uint64_t ages_recall(const struct ages *ages, const char *name)
{
	struct file_time key;
	const struct file_time *slot = find_slot(ages, name, &key);
	return slot && memcmp(slot->digest, key.digest, sizeof(key.digest)) == 0 ? slot->time_s
										 : TIME_UNKNOWN;
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(a, b);
}

static bool add_package(struct ages *ages, const char *name)
{
	char *copy =
		ages->package_count < PACKAGES_MAX ? strndup(name, REFUSAL_PATH_BYTES_MAX) : NULL;
	char **found = copy ? tsearch(copy, &ages->packages, compare_names) : NULL;
	if (found && *found == copy)
		return true;
	free(copy);
	return false;
}

static void log_held(struct audit *audit, const struct target *target, const char *name,
		     const struct strings *versions, size_t count)
{
	AUTO_TEXT struct text message = { 0 };
	text_printf(&message, "held back %.*s", REFUSAL_PATH_BYTES_MAX, name);
	for (size_t i = 0; i < versions->count; i++)
		text_printf(&message, "%s %s", i > 0 ? "," : "", versions->items[i]);
	if (count > versions->count)
		text_printf(&message, " and %zu more", count - versions->count);
	int size = log_append(audit->log_fd, "held",
			      json_pack("{ss si so so so}", "host", target->host.name, "port",
					target->port, "package", json_printable(name), "versions",
					json_printable_list(versions), "message",
					json_printable(text_string(&message))));
	audit->write_error = size < 0 ? size : audit->write_error;
	audit->log_bytes += size < 0 ? 0 : (uint64_t)size;
}

void ages_record(struct ages *ages, struct audit *audit, const struct target *target,
		 const struct package_index *index)
{
	const struct releases *held = &index->held;
	const char *name = index->request->name;
	if (held->count == 0 || !add_package(ages, name))
		return;

	AUTO_POOL struct pool pool = { 0 };
	struct strings versions = { 0 };
	const struct release *newest = held->items;
	size_t count = 0;
	for (const struct release *at = held->items; at < held->items + held->count; at++) {
		newest = at->time_s > newest->time_s ? at : newest;
		if (releases_find(held, at->version) == at && count++ < AGES_VERSIONS_LOGGED_MAX)
			strings_add(&pool, &versions,
				    pool_copy(&pool, (const char *)at->version.at,
					      min_u64(at->version.left, SHOWN_BYTES)));
	}
	ages->version_count += count;
	if (ages->package_count++ < AGES_PACKAGES_NAMED_MAX)
		text_put_printable(&ages->named,
				   pool_printf(&pool, "%s%.*s %.*s", ages->named.size ? ", " : "",
					       SHOWN_BYTES, name, SHOWN_BYTES,
					       version_text(newest->version).text));
	if (audit->log_fd >= 0 && audit->log_bytes < AUDIT_BYTES_FOR_REPEATS)
		log_held(audit, target, name, &versions, count);
}

void ages_report(struct ages *ages, const struct network_policy *network, int channel_fd)
{
	if (ages->package_count == 0)
		return;
	size_t unnamed =
		excess(ages->version_count, min_u64(ages->package_count, AGES_PACKAGES_NAMED_MAX));
	if (unnamed > 0)
		text_printf(&ages->named, " and %zu more. For each: hutch log", unnamed);
	struct broker_refused_message note = { .is_failure = true };
	snprintf(note.text, sizeof(note.text),
		 "--min-package-age %s held back %zu version%s of %zu package%s: %s",
		 units_format(UNIT_MILLISECONDS, network->min_package_age_ms).text,
		 ages->version_count, ages->version_count == 1 ? "" : "s", ages->package_count,
		 ages->package_count == 1 ? "" : "s", text_string(&ages->named));
	broker_send(channel_fd, (struct broker_message){ FROM_BROKER_REFUSED, .refused = note });

	tdestroy(ages->packages, free);
	text_free(&ages->named);
	*ages = (struct ages){ ages->files };
}
