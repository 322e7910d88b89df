/* The certificates that hosts are checked against, and the files in which programs inside find
 * them. */
#pragma once

#include "base/error.h"
#include "plan/core/plan.h"

/* Node keeps its own authorities, and is slow to read many more. */
#define TRUST_EXTRAS_PATH PLAN_GUIDE_FOLDER "/ca-extra.pem"
#define TRUST_KEYSTORE_PATH PLAN_GUIDE_FOLDER "/ca-bundle.jks"
#define TRUST_NSS_FOLDER PLAN_GUIDE_FOLDER "/nssdb"
#define TRUST_NSS_PATH TRUST_NSS_FOLDER "/cert9.db"
#define TRUST_SYSTEM_FOLDER "/etc/ssl/certs"
#define TRUST_SYSTEM_BUNDLE "/etc/ssl/certs/ca-certificates.crt"

/* The resolved path of this host's bundle; or NULL. */
const char *trust_store_system_bundle(struct pool *pool);

/* Each adds to `certificates`. */
int trust_store_read_file(struct pool *pool, const char *path, struct strings *certificates,
			  struct error *err);
void trust_store_read_folder(struct pool *pool, const char *path, struct strings *certificates);
void trust_store_read_system(struct pool *pool, struct strings *certificates);

/* Gives a broker the certificates. An empty item leads them, so that the setting is there even if
 * they are none. */
void trust_store_configure(struct pool *pool, const struct strings *certificates,
			   struct broker_config *config);

/* Returns a negative errno on failure. */
typedef int trust_store_writer(void *context, const char *path, const struct text *content);

/* Adds the sandbox's own `authority`, unless that is "", and gives `write` each file. The first
 * `system_count` certificates are the system's. */
int trust_store_write(struct pool *pool, struct strings *certificates, size_t system_count,
		      const char *authority, trust_store_writer *write, void *context,
		      struct error *err);
