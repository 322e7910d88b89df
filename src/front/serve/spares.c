#include "front/serve/spares.h"

#include "base/clock.h"
#include "base/console.h"
#include "front/serve/lifecycle.h"
#include "front/serve/upstream.h"

#define RETRY_MS 5000
#define WARM_UP_MS 60000

/* A failure shows again when a client runs code. */
static void warm_up(struct server *server, const struct sandbox *sandbox)
{
	struct upstream *upstream =
		upstream_to_envd(&server->registry, sandbox, NULL, -1, &(struct error){ 0 });
	json_auto_t *body = json_pack("{ss}", "code", "");
	if (upstream)
		upstream_call(upstream, "POST", "/execute", NULL, body, WARM_UP_MS, NULL,
			      &(struct error){ 0 });
}

static int add(struct server *server, enum default_template which, struct error *err)
{
	AUTO_SANDBOX struct sandbox sandbox = { 0 };
	if (lifecycle_make(server, &server->settings.templates[which], &sandbox, err) < 0)
		return err->code;
	if (which == TEMPLATE_INTERPRETER)
		warm_up(server, &sandbox);
	pthread_mutex_lock(&server->spares.mutex);
	json_array_append_new(server->spares.ids[which], json_string(sandbox.id));
	pthread_mutex_unlock(&server->spares.mutex);
	return 0;
}

static _Noreturn void refill(struct server *server, enum default_template which)
{
	struct spares *spares = &server->spares;
	for (;;) {
		pthread_mutex_lock(&spares->mutex);
		while (json_array_size(spares->ids[which]) >= server->settings.spares)
			pthread_cond_wait(&spares->taken, &spares->mutex);
		pthread_mutex_unlock(&spares->mutex);
		struct error err;
		if (add(server, which, &err) < 0) {
			console_say(err.text);
			clock_sleep_ms(RETRY_MS);
		}
	}
}

static void *refill_base(void *server)
{
	refill(server, TEMPLATE_BASE);
}

static void *refill_interpreters(void *server)
{
	refill(server, TEMPLATE_INTERPRETER);
}

int spares_start(struct server *server, struct error *err)
{
	const struct settings *settings = &server->settings;
	for (size_t i = 0; i < settings->template_count; i++) {
		const struct template *template = &settings->templates[i];
		AUTO_SANDBOX struct sandbox sandbox = { 0 };
		bool is_own = template->from || template->image;
		if ((is_own || i == 0) && (lifecycle_make(server, template, &sandbox, err) < 0 ||
					   lifecycle_remove(&sandbox, err) < 0))
			return is_own ? error_prefix(err, "--template %s", template->name)
				      : err->code;
	}
	server->spares = (struct spares){ PTHREAD_MUTEX_INITIALIZER,
					  PTHREAD_COND_INITIALIZER,
					  { json_array(), json_array() } };
	int status = thread_start(refill_base, server) ?: thread_start(refill_interpreters, server);
	return status < 0 ? fail(err, status, "start a thread") : 0;
}

static json_t *pop(struct spares *spares, size_t which)
{
	pthread_mutex_lock(&spares->mutex);
	json_t *id = json_incref(json_array_get(spares->ids[which], 0));
	json_array_remove(spares->ids[which], 0);
	pthread_cond_broadcast(&spares->taken);
	pthread_mutex_unlock(&spares->mutex);
	return id;
}

int spares_take(struct server *server, const struct template *template, struct sandbox *sandbox,
		struct error *err)
{
	size_t which = (size_t)(template - server->settings.templates);
	json_auto_t *id = which < TEMPLATE_DEFAULT_COUNT ? pop(&server->spares, which) : NULL;
	if (id && registry_lock(&server->registry, json_string_value(id), sandbox)) {
		if (lifecycle_is_up(server, sandbox))
			return 0;
		lifecycle_remove(sandbox, err);
		sandbox_release(sandbox);
	}
	return lifecycle_make(server, template, sandbox, err);
}
