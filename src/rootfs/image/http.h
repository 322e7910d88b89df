/* HTTP requests by libcurl, with the launcher's proxy and certificates. Every server is hostile. */
#pragma once

#include <curl/curl.h>

#include "base/pool.h"
#include "base/progress.h"

#define TRANSFER_REDIRECTS_MAX 5
#define TRANSFER_CONNECT_S 30
#define TRANSFER_STALL_S 60 /* with less than TRANSFER_STALL_BYTES a second */
#define TRANSFER_STALL_BYTES 1024
#define TRANSFER_ERROR_BYTES_MAX (64 * KIB)

struct client {
	CURL *curl;
	bool allows_plain; /* HTTP without TLS, and then only to this machine */
};

struct transfer {
	/* These two never follow a redirect to another origin. Either may be NULL. */
	const char *authorization;
	const char *form; /* to POST */

	const char *accept;
	int fd; /* takes the body of a success; with -1, `body` does */
	uint64_t bytes_max;
	struct progress *progress; /* or NULL */

	/* What came back. The headers are "" where there was none. */
	long status;
	bool is_elsewhere; /* another origin gave the answer */
	struct text body;
	const char *challenge, *digest, *type;
	struct pool pool;
};

int client_open(struct client *client, struct error *err);
void client_close(struct client *client);

bool transfer_is_local(const char *url);

/*
 * Succeeds on any whole answer. Gives -EPROTO if the server speaks no TLS, and -EAGAIN if another
 * try might do better. A transfer can be run again.
 */
int transfer_run(struct client *client, const char *url, struct transfer *transfer,
		 struct error *err);

void transfer_free(struct transfer *transfer);
