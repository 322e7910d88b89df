#include "rootfs/image/keyring.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/console.h"
#include "base/fd.h"
#include "base/path.h"
#include "policy/paths.h"

#define HELPER_PREFIX "docker-credential-"
#define PODMAN_FILE "containers/auth.json"
#define NO_LOGIN "credentials not found"

static bool is_trusted(struct pool *pool, const char *path, const struct strings *suspects)
{
	struct resolved place;
	return path[0] == '/' && resolve_path(pool, path, &place) == 0 &&
	       !path_holder(place.path, suspects) && !resolved_link_in(&place, suspects);
}

/* A helper is often a script that runs other programs, so it gets the shorter `search` as PATH. */
static const char *find_program(struct pool *pool, const char *name, const struct strings *suspects,
				struct text *search)
{
	const char *found = NULL;
	char *rest = (char *)pool_string(pool, getenv("PATH") ?: "/usr/local/bin:/usr/bin:/bin");
	for (const char *folder; !pool->failed && (folder = strsep(&rest, ":"));) {
		if (!is_trusted(pool, folder, suspects))
			continue;
		text_printf(search, "%s%s", search->size > 0 ? ":" : "", folder);
		const char *path = path_join(pool, folder, name);
		if (!found && is_trusted(pool, path, suspects) && access(path, X_OK) == 0)
			found = path;
	}
	return search->failed ? NULL : found;
}

static void become_helper(const char *program, const char *search, int input_fd, int output_fd)
{
	sigset_t none;
	sigemptyset(&none);
	if (sigprocmask(SIG_SETMASK, &none, NULL) == 0 && signal(SIGPIPE, SIG_DFL) != SIG_ERR &&
	    prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) == 0 && dup2(input_fd, STDIN_FILENO) >= 0 &&
	    dup2(output_fd, STDOUT_FILENO) >= 0 && close_others(NULL, 0) == 0 && chdir("/") == 0 &&
	    setenv("PATH", search, 1) == 0)
		execl(program, program, "get", NULL);
	_exit(EXIT_FAILURE);
}

static int read_in_time(int fd, uint64_t end_ms, struct text *answer)
{
	for (char chunk[4096]; answer->size <= LOGIN_BYTES_MAX;) {
		if (poll(&(struct pollfd){ fd, POLLIN }, 1, (int)excess(end_ms, clock_now_ms())) <=
		    0)
			return -ETIMEDOUT;
		ssize_t size = read(fd, chunk, sizeof(chunk));
		if (size <= 0)
			return size < 0 ? -errno : 0;
		text_add(answer, chunk, (size_t)size);
	}
	return -EFBIG;
}

/* The answer says how it went, so the exit status is not waited for. */
static int run_helper(const char *program, const char *search, const char *server,
		      struct text *answer)
{
	int ends[2];
	AUTO_CLOSE int input_fd = memfd_create("server", MFD_CLOEXEC);
	if (input_fd < 0 || pwrite(input_fd, server, strlen(server), 0) < 0 ||
	    pipe2(ends, O_CLOEXEC) < 0)
		return -errno;
	AUTO_CLOSE int read_fd = ends[0], write_fd = ends[1];
	pid_t pid = fork();
	if (pid < 0)
		return -errno;
	if (pid == 0)
		become_helper(program, search, input_fd, write_fd);
	close_fd(&write_fd);
	int status = read_in_time(read_fd, clock_now_ms() + KEYRING_TIMEOUT_MS, answer);
	kill(pid, SIGKILL);
	waitpid(pid, NULL, 0);
	return status;
}

static int ask_helper(struct pool *pool, const char *registry, const struct strings *suspects,
		      struct login *login, struct error *err)
{
	AUTO_TEXT struct text search = { 0 }, answer = { 0 };
	const char *name = pool_printf(pool, HELPER_PREFIX "%s", login->helper),
		   *program = find_program(pool, name, suspects, &search);
	if (!program)
		return refuse(err,
			      "%s is not on PATH, outside the folders that a sandbox can write",
			      name);
	int status = run_helper(program, text_string(&search), login_server(registry), &answer);
	if (status < 0)
		return fail(err, status, "get an answer from %s", program);
	if (strstr(text_string(&answer), NO_LOGIN) ||
	    login_parse_answer(pool, &answer, login, err) == 0)
		return 0;
	return refuse(err, "%s gave no login. To see why: echo %s | %s get", program,
		      login_server(registry), name);
}

/* Docker's file, and then Podman's. */
static struct strings list_files(struct pool *pool)
{
	struct strings paths = { 0 };
	const char *home = paths_home(pool), *docker = getenv("DOCKER_CONFIG") ?: "",
		   *podman = getenv("REGISTRY_AUTH_FILE") ?: "",
		   *runtime = getenv("XDG_RUNTIME_DIR") ?: "";
	strings_add(pool, &paths,
		    path_join(pool, docker[0] ? docker : path_join(pool, home, ".docker"),
			      "config.json"));
	if (podman[0]) {
		strings_add(pool, &paths, podman);
		return paths;
	}
	strings_add(pool, &paths,
		    runtime[0] == '/'
			    ? path_join(pool, runtime, PODMAN_FILE)
			    : pool_printf(pool, "/run/containers/%u/auth.json", getuid()));
	strings_add(pool, &paths,
		    path_join(pool, paths_xdg_folder(pool, home, "XDG_CONFIG_HOME", ".config"),
			      PODMAN_FILE));
	return paths;
}

static int find_in_file(struct pool *pool, const char *path, const char *registry,
			const struct strings *suspects, struct login *login, struct error *err)
{
	AUTO_TEXT struct text text = { 0 };
	AUTO_CLOSE int fd = open_trusted(AT_FDCWD, path, O_RDONLY | O_NONBLOCK);
	int status = fd < 0 ? fd : read_all(fd, LOGIN_BYTES_MAX, &text);
	if (status < 0)
		return status == -ENOENT ? 0 : fail(err, status, "read %s", path);
	if (login_parse_config(pool, &text, registry, login, err) < 0)
		return error_prefix(err, "%s", path);
	if (login->helper && ask_helper(pool, registry, suspects, login, err) < 0)
		console_say(err->text);
	return 0;
}

int keyring_find(struct pool *pool, const char *registry, const struct strings *suspects,
		 struct login *login, struct error *err)
{
	*login = (struct login){ 0 };
	struct strings paths = list_files(pool);
	for (size_t i = 0; i < paths.count && !login->pair && !login->refresh_token; i++) {
		/* Root's Podman makes /run/containers, and closes it to others. */
		bool is_another_users =
			i > 0 && access(path_parent(pool, paths.items[i]), X_OK) < 0;
		if (!is_another_users &&
		    find_in_file(pool, paths.items[i], registry, suspects, login, err) < 0)
			return err->code;
	}
	return pool_check(pool, err);
}
