/*
 * What a request to a forge may do to refs. A forge has too many ways to move one to list them, so
 * these lists have what is known not to. These are pure functions.
 */
#pragma once

#include "net/rules/urlpath.h"

enum forge_action {
	FORGE_UNKNOWN,
	FORGE_HARMLESS,  /* it reads, or deals with pull requests and issues */
	FORGE_FETCH,     /* git-upload-pack */
	FORGE_PUSH,      /* git-receive-pack */
	FORGE_PUSH_HELP, /* the list of refs before a push, and uploads and locks of git LFS */
	FORGE_LFS_BATCH,
	FORGE_GRAPHQL,
};

struct forge_request {
	enum forge_action action;
	const char *repository;   /* its path, where git or git LFS asks; or NULL */
	const char *content_type; /* what its body must be for that to hold; or NULL */
};

/* `target` is a normalised path with its query. */
struct forge_request forge_classify(struct pool *pool, const char *host, const char *method,
				    const char *target);

bool forge_mutation_is_harmless(const char *name);
bool forge_push_option_is_harmless(const char *option);
