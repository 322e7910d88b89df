#include "front/serve/quota.h"

#include "base/helper.h"
#include "base/ids.h"
#include "base/units.h"
#include "base/walk.h"
#include "store/layer.h"

/* So that one which has been stopped at its limit can start again, to tidy up. */
#define LIMITS_HELD_MAX 2

struct measuring {
	const struct layer *layer;
	uint64_t bytes;
};

/* Its own layer, and the sealed ones beneath it. */
static int add_up(void *context, struct error *err)
{
	struct measuring *job = context;
	const struct sealed *sealed = &job->layer->sealed;
	ids_take_rights();
	int status = walk_add_size(job->layer->data_fd, ".", &job->bytes);
	for (size_t i = 0; status == 0 && i < sealed->count; i++)
		status = walk_add_size(sealed->fds[i], ".", &job->bytes);
	return status < 0 ? fail(err, status, "read all of them") : 0;
}

static int measure(const struct server *server, const struct sandbox *sandbox, uint64_t *bytes,
		   struct error *err)
{
	AUTO_LAYER struct layer layer = LAYER_CLOSED;
	struct measuring job = { &layer };
	if (layer_find(&layer, server->store, sandbox->name, false, err) < 0 ||
	    layer_load(&layer, err) < 0 ||
	    helper_run((struct helper){ add_up, &job, .out = &job.bytes,
					.out_size = sizeof(job.bytes) },
		       err) < 0)
		return error_prefix(err, "the sandbox's files can't be measured for --disk");
	*bytes = job.bytes;
	return 0;
}

int quota_begin(const struct server *server, struct sandbox *sandbox, struct error *err)
{
	if (!policy_limits(&server->settings.ceiling, LIMIT_DISK))
		return 0;
	return measure(server, sandbox, &sandbox->template_bytes, err)
		       ?: registry_save(sandbox, err);
}

int quota_check(const struct server *server, const struct sandbox *sandbox, struct error *err)
{
	const struct policy *ceiling = &server->settings.ceiling;
	uint64_t bytes = 0, limit = ceiling->limits[LIMIT_DISK];
	if (!policy_limits(ceiling, LIMIT_DISK))
		return 0;
	if (measure(server, sandbox, &bytes, err) < 0)
		return err->code;
	if (excess(bytes, sandbox->template_bytes) / LIMITS_HELD_MAX <= limit)
		return 0;
	return fail_saying(
		err, -EALREADY,
		"those files take over twice the server's --disk %s, so no sandbox starts on them",
		units_format(UNIT_BYTES, limit).text);
}
