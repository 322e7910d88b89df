/*
 * hutch-wasm FOLDER... -- MODULE [ARG...] is the command of a sandbox with --isolation wasm.
 *
 * wasmer compiles and runs the module, and we answer its WASI calls. wasmer's own answers won't do:
 * it opens every file for writing, and keeps links, and writes to unmapped paths, in its memory.
 * Its package has no library through which to replace them, so module.c rewrites the module.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/console.h"
#include "base/fd.h"
#include "result/result.h"
#include "tiers/wasm/plan.h"
#include "tiers/wasm/runtime/module.h"
#include "tiers/wasm/runtime/wasi.h"

struct report {
	int folder_fd, fd;
};

/* WASI has no chmod, so the module can't get at a file or a folder that has no mode. */
static int open_report(struct report *report, struct error *err)
{
	report->folder_fd = open(WASM_REPORT_FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	report->fd = openat(report->folder_fd, WASM_REPORT_NAME,
			    O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0);
	if (report->fd < 0 || fchmod(report->folder_fd, 0) < 0)
		return fail(err, -errno, "use " WASM_REPORT_FOLDER);
	return 0;
}

static void send_report(const struct report *report, bool has_begun, const char *text)
{
	if (dprintf(report->fd, "%c%s", has_begun ? WASM_REPORT_BEGUN : WASM_REPORT_NOT_BEGUN,
		    text) < 0 ||
	    fchmod(report->fd, 0444) < 0 || fchmod(report->folder_fd, 0555) < 0)
		console_say(text);
}

static int load_module(const char *path, struct text *rewritten, struct error *err)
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
	if (status < 0)
		return fail(err, status, "read it");
	return wasm_module_rewrite(text_string(&bytes), bytes.size, rewritten, err);
}

/* Where the current folder has an entry with the same path, that wins: see path_calls.c. */
static bool warn_if_shadowed(struct pool *pool, const char *folder)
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

static int open_descriptors(struct wasi *wasi, char *const *folders, struct error *err)
{
	for (size_t i = 0; i < WASI_DESCRIPTORS_MAX; i++)
		wasi->descriptors[i].fd = i < STDERR_FILENO ? (int)i : -1;

	/* Our own messages must not land in a file that the module opens after closing this. */
	int errors_fd = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
	int here_fd = open(".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (errors_fd < 0 || here_fd < 0)
		return fail(err, -errno, "open the current folder");
	wasi_add_fd(wasi, errors_fd, NULL);
	wasi_add_fd(wasi, here_fd, "/");

	warn_if_shadowed(&wasi->pool, "/tmp");
	for (; !same(*folders, "--"); folders++) {
		if (warn_if_shadowed(&wasi->pool, *folders))
			continue;
		int fd = open(*folders, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
		if (fd >= 0)
			wasi_add_fd(wasi, fd, *folders);
	}
	return 0;
}

/* A module that wrote `tmp/out` may have meant the current folder. All private folders lie on one
 * device. */
static void warn_of_lost_file(struct wasi *wasi)
{
	for (size_t i = 0; i < wasi->made_in_root.count; i++) {
		const char *path = wasi->made_in_root.items[i];
		struct stat st, temp;
		if (lstat(path, &st) < 0 || stat(WASM_REPORT_FOLDER, &temp) < 0 ||
		    st.st_dev != temp.st_dev || !S_ISREG(st.st_mode))
			continue;
		console_say(pool_printf(
			&wasi->pool,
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

static int start(struct wasi *wasi, char *const *folders, struct error *err)
{
	const char *name = wasi->argv[0];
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
	if (open_descriptors(wasi, folders, err) < 0 ||
	    wasm_engine_start(&wasi->engine, &module, err) < 0)
		return EXIT_HUTCH_FAILED;
	return 0;
}

/* Returns the exit status, and fills `err` if that is not the module's own. */
static int run(struct wasi *wasi, char *const *folders, struct error *err)
{
	int status = start(wasi, folders, err);
	if (status != 0)
		return status;
	wasi_serve(wasi);
	warn_of_lost_file(wasi);
	if (wasi->has_exited) {
		wasm_engine_stop(&wasi->engine);
		return wasi->exit_code;
	}

	enum wasm_ending ending = wasm_engine_explain(&wasi->engine, err);
	if (ending == WASM_TRAPPED)
		die_of_trap(err->text);
	if (ending == WASM_FAILED)
		return EXIT_HUTCH_FAILED;
	error_prefix(err, "cannot run %s under --isolation wasm", wasi->argv[0]);
	return EXIT_NOT_EXECUTABLE;
}

int main(int argc, char **argv, char **envp)
{
	static struct wasi wasi;
	int dashes = 1;
	while (dashes < argc && !same(argv[dashes], "--"))
		dashes++;
	if (dashes + 1 >= argc) {
		console_say(WASM_PROGRAM " is started by 'hutch run --isolation wasm'");
		return EXIT_HUTCH_FAILED;
	}
	wasi.argv = argv + dashes + 1;
	wasi.envp = envp;

	struct report report;
	struct error err = { 0 };
	int status =
		open_report(&report, &err) < 0 ? EXIT_HUTCH_FAILED : run(&wasi, argv + 1, &err);
	if (err.code < 0)
		send_report(&report, wasi.engine.has_begun, err.text);
	return status;
}
