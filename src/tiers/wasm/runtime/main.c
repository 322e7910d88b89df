/*
 * hutch-wasm FOLDER... -- MODULE [ARG...] is the command of a sandbox with --isolation wasm.
 *
 * wasmer compiles and runs the module, and we answer its WASI calls. wasmer's own answers won't do:
 * it opens every file for writing, and keeps links, and writes to unmapped paths, in its memory.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/console.h"
#include "base/fd.h"
#include "result/result.h"
#include "tiers/wasm/plan.h"
#include "tiers/wasm/runtime/calls.h"
#include "tiers/wasm/runtime/module.h"

struct report {
	int folder_fd, fd;
};

/* WASI has no chmod, so the module can't get at a file or a folder that has no mode. */
static int open_report(struct report *report, struct error *err)
{
	report->folder_fd = open(WASM_REPORT_FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	report->fd = openat(report->folder_fd, WASM_REPORT_NAME,
			    O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0);
	return report->fd < 0 || fchmod(report->folder_fd, 0) < 0
		       ? fail(err, -errno, "use " WASM_REPORT_FOLDER)
		       : 0;
}

static void send_report(const struct report *report, bool has_begun, const char *text)
{
	if (dprintf(report->fd, "%c%s", has_begun ? WASM_REPORT_BEGUN : WASM_REPORT_NOT_BEGUN,
		    text) < 0 ||
	    fchmod(report->fd, 0444) < 0 || fchmod(report->folder_fd, 0555) < 0)
		console_say(text);
}

static int load_module(const char *path, struct text *converted, struct error *err)
{
	struct stat st;
	AUTO_TEXT struct text bytes = { 0 };
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &st) < 0)
		return fail(err, -errno, "open it");
	if (!S_ISREG(st.st_mode))
		return refuse(err, "it is not a file");
	if ((uint64_t)st.st_size > WASM_MODULE_BYTES_MAX)
		return refuse(err, "it is larger than %d MiB", (int)(WASM_MODULE_BYTES_MAX / MIB));
	int status = read_all(fd, WASM_MODULE_BYTES_MAX, &bytes);
	return status < 0 ? fail(err, status, "read it")
			  : wasm_module_convert(text_string(&bytes), bytes.size, converted, err);
}

/* Where the current folder has a namesake, that wins. /tmp shows through, and is not preopened. */
static bool has_namesake(struct pool *pool, const char *folder)
{
	struct stat theirs, ours;
	if (stat(folder + 1, &ours) < 0 || stat(folder, &theirs) < 0 ||
	    (ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino))
		return false;
	console_say(pool_printf(pool,
				"to a WASI module, %s and .%s are one path. It leads to the second",
				folder, folder));
	return true;
}

static int open_descriptors(struct wasm_host *host, char *const *folders, struct error *err)
{
	for (size_t i = 0; i < WASM_DESCRIPTORS_MAX; i++)
		host->descriptors[i].fd = i < STDERR_FILENO ? (int)i : -1;

	/* Our own messages must not land in a file that the module opens after closing this. */
	int errors_fd = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
	int here_fd = open(".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (errors_fd < 0 || here_fd < 0)
		return fail(err, -errno, "open the current folder");
	wasm_add_fd(host, errors_fd, NULL);
	wasm_add_fd(host, here_fd, "/");

	has_namesake(&host->pool, "/tmp");
	for (; !same(*folders, "--"); folders++) {
		int fd = has_namesake(&host->pool, *folders)
				 ? -1
				 : open(*folders, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
		if (fd >= 0)
			wasm_add_fd(host, fd, *folders);
	}
	return 0;
}

/* A module that wrote `tmp/out` may have meant the current folder. All private folders lie on one
 * device. */
static void mention_strays(struct wasm_host *host)
{
	for (size_t i = 0; i < host->strays.count; i++) {
		const char *path = host->strays.items[i];
		struct stat st, temp;
		if (lstat(path, &st) < 0 || stat(WASM_REPORT_FOLDER, &temp) < 0 ||
		    st.st_dev != temp.st_dev || !S_ISREG(st.st_mode))
			continue;
		console_say(pool_printf(
			&host->pool,
			"the module left %s, which is not kept. If it meant .%s, make that file's folder first",
			path, path));
		return;
	}
}

/* As abort() does in a native program, which in a module is a trap. */
static void die_of_trap(const char *reason)
{
	console_say(reason);
	signal(SIGABRT, SIG_DFL);
	abort();
}

static int start(struct wasm_host *host, char *const *folders, struct error *err)
{
	const char *name = host->argv[0];
	AUTO_TEXT struct text module = { 0 };
	int status = load_module(name, &module, err);
	if (status == -ENOENT || status == -ENOTDIR) {
		refuse(err,
		       "%s: no such module in the sandbox. If it lies elsewhere, share it with --read",
		       name);
		return EXIT_NOT_FOUND;
	}
	if (status < 0) {
		error_prefix(err, "cannot run %s under --isolation wasm", name);
		return EXIT_NOT_EXECUTABLE;
	}
	return open_descriptors(host, folders, err) < 0 ||
			       wasm_engine_start(&host->engine, &module, err) < 0
		       ? EXIT_HUTCH_FAILED
		       : 0;
}

/* Returns the exit status, and fills `err` if that is not the module's own. */
static int run(struct wasm_host *host, char *const *folders, struct error *err)
{
	int status = start(host, folders, err);
	if (status != 0)
		return status;
	wasm_serve(host);
	mention_strays(host);
	if (host->has_exited) {
		wasm_engine_stop(&host->engine);
		return host->exit_code;
	}

	enum wasm_ending ending = wasm_engine_explain(&host->engine, err);
	if (ending == WASM_TRAPPED)
		die_of_trap(err->text);
	if (ending == WASM_FAILED)
		return EXIT_HUTCH_FAILED;
	error_prefix(err, "cannot run %s under --isolation wasm", host->argv[0]);
	return EXIT_NOT_EXECUTABLE;
}

int main(int argc, char **argv, char **envp)
{
	static struct wasm_host host;
	int gap = 1;
	while (gap < argc && !same(argv[gap], "--"))
		gap++;
	if (gap + 1 >= argc) {
		console_say(WASM_PROGRAM " is started by 'hutch run --isolation wasm'");
		return EXIT_HUTCH_FAILED;
	}
	host.argv = argv + gap + 1;
	host.envp = envp;

	struct report report;
	struct error err = { 0 };
	int status =
		open_report(&report, &err) < 0 ? EXIT_HUTCH_FAILED : run(&host, argv + 1, &err);
	if (err.code < 0)
		send_report(&report, host.engine.has_begun, err.text);
	return status;
}
