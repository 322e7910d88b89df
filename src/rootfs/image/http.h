/* HTTP requests by libcurl, with the launcher's proxy and certificates. Every server is hostile. */
#pragma once

#include <curl/curl.h>

#include "base/pool.h"
#include "base/progress.h"

enum {
	HTTP_OK = 200,
	HTTP_UNAUTHORIZED = 401,
	HTTP_FORBIDDEN = 403,
	HTTP_NOT_FOUND = 404,
	HTTP_TOO_MANY_REQUESTS = 429,
	HTTP_SERVER_ERROR = 500,
};

#define HTTP_REDIRECTS_MAX 5
#define HTTP_CONNECT_S 30
#define HTTP_STALL_S 60 /* with less than HTTP_STALL_BYTES a second */
#define HTTP_STALL_BYTES 1024
#define HTTP_HEADER_BYTES_MAX (64 * KIB)
#define HTTP_ERROR_BYTES_MAX (64 * KIB)

struct http_client {
	CURL *curl;
	bool allows_plain; /* HTTP without TLS, and then only to this machine */
};

struct http_transfer {
	/* These two never follow a redirect to another origin. Either may be NULL. */
	const char *authorization;
	const char *form; /* to POST */

	/* For one other origin, if a redirect leads there. Both are NULL, or neither. */
	const char *other_origin, *other_authorization;

	const char *accept;
	int fd; /* takes the body of a success; with -1, `body` does */
	uint64_t bytes_max;
	struct progress *progress; /* or NULL */

	/* What came back. The headers are "" where there was none. */
	long status;
	bool is_cross_origin; /* another origin gave the answer */
	const char *origin;   /* the one that did */
	uint64_t retry_after_s;
	struct text body;
	const char *challenge, *digest, *type;
	uint64_t bytes;               /* of the last body */
	int failure;                  /* why we stopped reading that: a negative errno, or 0 */
	char reason[CURL_ERROR_SIZE]; /* why libcurl failed */

	CURL *curl;
	struct pool pool;
};

#define AUTO_HTTP_TRANSFER __attribute__((cleanup(http_transfer_free)))

int http_client_open(struct http_client *client, struct error *err);
void http_client_close(struct http_client *client);

bool http_is_local(const char *url);

/* For a query or a form. */
const char *http_escape(struct pool *pool, const char *text);

/*
 * Makes one request, with the method, headers and timeouts that the caller has set on `curl`. It
 * follows no redirect, and fills in no header.
 */
CURLcode http_perform(CURL *curl, const char *url, struct http_transfer *transfer);

/*
 * For a registry: follows redirects, and succeeds on any whole answer. Gives -EPROTO if the server
 * speaks no TLS, and -EAGAIN if another try might do better. A transfer can be run again.
 */
int http_fetch(struct http_client *client, const char *url, struct http_transfer *transfer,
	       struct error *err);

void http_transfer_free(struct http_transfer *transfer);
