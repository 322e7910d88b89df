/* One repository of a registry. The user's login is looked for only once the registry asks. */
#pragma once

#include "rootfs/image/http.h"
#include "rootfs/image/login.h"
#include "store/image_name.h"

#define REGISTRY_TRIES_MAX 3
#define REGISTRY_WAIT_S_MAX 60 /* for a rate limit to pass */

struct registry {
	struct pool pool;
	struct http_client client;
	struct image_name name;
	const struct strings *suspects;
	const char *scheme, *host;
	bool has_answered, has_looked_for_login;
	struct login login;
	const char *authorization; /* or NULL */
};

/* Close it even on failure. */
int registry_open(struct registry *registry, const char *name, const struct strings *suspects,
		  struct error *err);
void registry_close(struct registry *registry);

/* Gets a manifest or a blob, by its tag or digest. Any answer but 200 is an error. */
int registry_get(struct registry *registry, bool is_manifest, const char *version,
		 struct http_transfer *transfer, struct error *err);
