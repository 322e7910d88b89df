/* What --min-package-age has learnt from indexes, and what it has held back. */
#pragma once

#include "net/broker/audit.h"
#include "net/wire/package_index.h"

#define AGES_FILES_MAX (1 << 19) /* then new ones take the place of old ones */
#define AGES_PACKAGES_NAMED_MAX 5
#define AGES_VERSIONS_LOGGED_MAX 20

struct ages {
	struct file_time *files; /* a hash table, once it is needed */

	/* Since the last report. */
	void *packages; /* a tsearch() tree of names */
	size_t package_count, version_count;
	struct text named;
};

/* `name` is that of a struct package_request. */
void ages_remember(struct ages *ages, const char *name, uint64_t time_s);

/* Or TIME_UNKNOWN. */
uint64_t ages_recall(const struct ages *ages, const char *name);

/* Logs and counts the versions that were taken out of an index, once for each package. */
void ages_record(struct ages *ages, struct audit *audit, const struct target *target,
		 const struct package_index *index);

/* Sends the supervisor one line on all of them, if there were any. The summary must follow. */
void ages_report(struct ages *ages, const struct network_policy *network, int channel_fd);
