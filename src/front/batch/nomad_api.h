/*
 * Nomad's HTTP API, set up from the variables that its own command reads. A function gives -EAGAIN
 * if another try might do better, -ENOENT for what Nomad doesn't have, and -EINVAL if it refuses.
 */
#pragma once

#include "front/batch/record.h"
#include "policy/policy.h"
#include "rootfs/image/http.h"

#define NOMAD_ANSWER_BYTES_MAX (64 * MIB)

struct nomad_api {
	struct pool pool;
	struct client client;
	const char *address, *scope, *token;
	struct curl_slist *headers;
	int signal_fd; /* ends any wait */
};

int nomad_api_open(struct nomad_api *api, int signal_fd, struct error *err);
void nomad_api_close(struct nomad_api *api);

/* Whether others on the way could read what is sent. */
bool nomad_api_is_exposed(const struct nomad_api *api);

const char *nomad_api_escape(struct pool *pool, const char *text);

/* `path` follows "/v1/", and has a "?". Either of `body` and `answer` may be NULL. */
int nomad_api_call(struct nomad_api *api, const char *method, const char *path, const json_t *body,
		   json_t **answer, struct error *err);

/* Writes a file in an allocation's folder to `fd`. */
int nomad_api_fetch(struct nomad_api *api, const char *allocation, const char *file, int fd,
		    uint64_t bytes_max, struct error *err);

/* A connection for another protocol. The caller cleans it up. */
CURL *nomad_api_connect(const struct nomad_api *api, struct error *err);

/* nomad_feed.c. Gives the task in an allocation `start`, and then all of the file `fd`. */
int nomad_feed(const struct nomad_api *api, const char *allocation, const struct text *start,
	       int fd, struct error *err);

/* nomad_spec.c. Of a job, only its limits of memory and processors are in it. */
json_t *nomad_spec(const char *id, const struct policy *policy);
