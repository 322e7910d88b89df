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
	struct http_client client;
	const char *address, *token;
	const char *url; /* the address, with the name that the certificate must have as its host */
	const char *scope; /* the namespace and the region, for the end of a query */
	struct curl_slist *headers, *connect_to;
	int signal_fd; /* ends any wait */
};

int nomad_api_open(struct nomad_api *api, int signal_fd, struct error *err);
void nomad_api_close(struct nomad_api *api);

/* `path` follows "/v1/", and has a "?". Either of `body` and `answer` may be NULL. */
int nomad_api_call(struct nomad_api *api, const char *method, const char *path, const json_t *body,
		   json_t **answer, struct error *err);

/* Copies a file of an allocation to a temporary one in `folder`. The caller owns the result. */
int nomad_api_fetch(struct nomad_api *api, const char *allocation, const char *file,
		    uint64_t bytes_max, const char *folder, struct error *err);

/* Leaves `curl` connected, for curl_easy_send(). */
int nomad_api_connect(const struct nomad_api *api, CURL *curl, struct error *err);

/* nomad_exec.c. Writes `start`, and then all of the file `fd`, to the FIFO of a task. */
int nomad_exec_send(const struct nomad_api *api, const char *allocation, const struct text *start,
		    int fd, struct error *err);

/* nomad_spec_new.c. Of a job, only its limits of memory and processors are in it. */
json_t *nomad_spec_new(const char *id, const struct policy *policy);
