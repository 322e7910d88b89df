/* `hutch serve`, which hands its words over to this program. Any signal may end it at any time. */
#include <curl/curl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/console.h"
#include "base/fd.h"
#include "base/random.h"
#include "front/serve/expiry.h"
#include "front/serve/http.h"
#include "front/serve/spares.h"
#include "front/serve/upstream.h"
#include "policy/paths.h"

#define TURN_MS 50
#define KEY_FILE "key"
#define KEY_BYTES 20
#define FDS_PER_CONNECTION 12

static int open_socket(struct settings *settings, struct error *err)
{
	union socket_address address;
	struct target *target = &settings->listen;
	socklen_t size = address_to_socket(&target->host.address, target->port, &address);
	AUTO_CLOSE int fd =
		socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
	    bind(fd, &address.any, size) < 0 || listen(fd, SOMAXCONN) < 0 ||
	    getsockname(fd, &address.any, &size) < 0)
		return fail(err, -errno, "listen on %s", target_format(target).text);
	address_from_socket(&address, &target->port);
	return take_fd(&fd);
}

static int open_folder(struct server *server, const char **path, struct error *err)
{
	struct pool *pool = &server->settings.pool;
	server->store = paths_store(pool);
	*path = pool_printf(pool, "%s/serve/%s", server->store, server->settings.node);
	int fd = make_own_folder(*path) ?: open_trusted(AT_FDCWD, *path, O_RDONLY | O_DIRECTORY);
	return fd < 0 ? fail(err, fd, "open %s", *path) : fd;
}

/* A random key is kept, so that clients go on working after a restart. */
static int find_key(struct settings *settings, int folder_fd, struct error *err)
{
	char kept[64] = "";
	if (settings->key)
		return 0;
	read_small(folder_fd, KEY_FILE, kept, sizeof(kept));
	if (strspn(after_prefix(kept, "e2b_") ?: "", "0123456789abcdef") == (size_t)KEY_BYTES * 2) {
		settings->key =
			pool_copy(&settings->pool, kept, strlen("e2b_") + (size_t)KEY_BYTES * 2);
		return pool_check(&settings->pool, err);
	}
	settings->key =
		pool_printf(&settings->pool, "e2b_%s", random_hex(&settings->pool, KEY_BYTES));
	if (pool_check(&settings->pool, err) < 0)
		return err->code;
	unlinkat(folder_fd, KEY_FILE, 0);
	AUTO_CLOSE int fd = create_exact(folder_fd, KEY_FILE, O_WRONLY, 0600);
	int status = fd < 0 ? fd : write_all(fd, settings->key, strlen(settings->key));
	return status < 0 ? fail(err, status, "save the key") : 0;
}

static unsigned raise_descriptor_limit(void)
{
	struct rlimit files = { 0 };
	getrlimit(RLIMIT_NOFILE, &files);
	files.rlim_cur =
		max_u64(files.rlim_cur,
			min_u64(files.rlim_max, (uint64_t)CONNECTIONS_MAX * FDS_PER_CONNECTION));
	setrlimit(RLIMIT_NOFILE, &files);
	return (unsigned)min_u64(CONNECTIONS_MAX, files.rlim_cur / FDS_PER_CONNECTION);
}

/* Standard output is then closed, so that a shell can read it to its end. */
static void announce(struct settings *settings, const char *authority)
{
	const char *url = pool_printf(&settings->pool, "%s://%s",
				      settings->tls_cert ? "https" : "http", authority);
	printf("export E2B_API_URL='%s'\nexport E2B_SANDBOX_URL='%s'\nexport E2B_API_KEY='%s'\n",
	       url, url, settings->key);
	if (!freopen("/dev/null", "w", stdout))
		console_say("standard output can't be closed");
}

static int start(struct server *server, const char *const *words, struct error *err)
{
	struct settings *settings = &server->settings;
	const char *folder = NULL;
	int listen_fd = settings_read(settings, words, err) ?: open_socket(settings, err);
	int folder_fd = listen_fd < 0 ? listen_fd : settings_finish(settings, err) ?: open_folder(server, &folder, err);
	if (folder_fd < 0)
		return folder_fd;
	for (size_t i = 0; i < settings->ceiling.notices.count; i++)
		console_say(settings->ceiling.notices.items[i]);
	const char *authority =
		settings->domain
			?: pool_string(&settings->pool, target_format(&settings->listen).text);
	settings->domain =
		settings->domain
			?: pool_printf(&settings->pool, "localhost:%u", settings->listen.port);

	connections_init(&server->connections, raise_descriptor_limit());
	if (expiry_take_over(server, folder_fd, err) < 0 || find_key(settings, folder_fd, err) < 0)
		return err->code;
	if (registry_open(&server->registry, folder_fd, err) < 0)
		return error_prefix(err, "%s", folder);
	if (settings->peer_count > 0)
		curl_global_init(CURL_GLOBAL_DEFAULT);
	expiry_recover(server);
	if (spares_start(server, err) < 0 || http_start(server, listen_fd, err) < 0)
		return err->code;
	announce(settings, authority);
	return 0;
}

int main(int count, char **words)
{
	if (count < 2 || !same(words[1], "serve")) {
		console_say("only 'hutch serve' can start this program");
		return EXIT_HUTCH_FAILED;
	}
	signal(SIGPIPE, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
	json_object_seed(0);
	struct server server = { 0 };
	struct error err;
	if (start(&server, (const char *const *)words + 2, &err) < 0)
		_exit(console_refuse(&err));
	for (;; clock_sleep_ms(TURN_MS)) {
		expiry_check(&server);
		connections_check(&server.connections);
		upstream_reap();
	}
}
