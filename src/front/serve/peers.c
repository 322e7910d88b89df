#include "front/serve/peers.h"

#define ANSWER_MS 10000

static size_t count_peers(const struct request *request)
{
	return request_header(request, UPSTREAM_FORWARDED) ? 0
							   : request->server->settings.peer_count;
}

static int ask(struct request *request, const struct peer *peer, const char *target, json_t **list,
	       struct error *err)
{
	const struct settings *settings = &request->server->settings;
	struct upstream *upstream = upstream_to_peer(settings, peer, request_socket(request), err);
	int status = upstream ? upstream_call(upstream, "GET", target, settings->key, NULL,
					      ANSWER_MS, list, err)
			      : err->code;
	if (status < 0 || json_is_array(*list))
		return status < 0 ? status : 0;
	return fail_saying(err, -EHOSTUNREACH, "the node '%s' answered %d: %s", peer->node, status,
			   json_text(*list, "message"));
}

int peers_gather(struct request *request, json_t *items, struct error *err)
{
	for (size_t i = 0; i < count_peers(request); i++) {
		json_auto_t *list = NULL;
		if (ask(request, &request->server->settings.peers[i], request->target, &list, err) <
		    0)
			return err->code;
		json_array_extend(items, list);
	}
	return 0;
}

int peers_find(struct request *request, const char *target, const struct peer **peer,
	       struct error *err)
{
	int status = 0;
	for (size_t i = 0; i < count_peers(request); i++) {
		json_auto_t *list = NULL;
		const struct peer *one = &request->server->settings.peers[i];
		status = ask(request, one, target, &list, err) ?: status;
		if (json_array_size(list) > 0) {
			*peer = one;
			return 0;
		}
	}
	return status;
}
