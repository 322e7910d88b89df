/*
 * The command of the conformance suite, built natively and for wasm32-wasi. Its arguments are a row
 * of verbs, each with a fixed number of words. It answers each with one line, which starts with "!"
 * for a failure. Every load is bounded, so it is harmless where a limit fails.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#ifndef __wasi__
#include <arpa/inet.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#endif

#define MIB (1 << 20)
#define TEXT_MAX 4096
#define LINGER_S 60
#define EXIT_MISUSED 99

static int number(const char *word)
{
	return (int)strtol(word, NULL, 10);
}

/* Python's unquote() undoes this. */
static void answer_bytes(const char *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++) {
		unsigned char byte = (unsigned char)bytes[i];
		printf(byte < ' ' || byte > '~' || strchr("%!", byte) ? "%%%02x" : "%c", byte);
	}
	putchar('\n');
}

static void answer(const char *text)
{
	answer_bytes(text, strlen(text));
}

static void answer_whether(bool has_worked)
{
	if (has_worked)
		puts("ok");
	else
		printf("!%s\n", strerror(errno));
}

static bool write_all(int fd, const char *bytes, size_t size)
{
	for (ssize_t done; size > 0; bytes += done, size -= (size_t)done)
		if ((done = write(fd, bytes, size)) < 0)
			return false;
	return true;
}

static void answer_with_content(int fd)
{
	char text[TEXT_MAX];
	size_t size = 0;
	ssize_t got = -1;
	while (fd >= 0 && (got = read(fd, text + size, sizeof(text) - size)) > 0)
		size += (size_t)got;
	if (got < 0)
		answer_whether(false);
	else
		answer_bytes(text, size);
	close(fd);
}

static void put(const char *path, int flags, const char *text, size_t size, int times)
{
	int fd = open(path, O_WRONLY | O_CREAT | flags, 0666);
	bool has_worked = fd >= 0;
	while (has_worked && times-- > 0)
		has_worked = write_all(fd, text, size);
	answer_whether(has_worked && close(fd) == 0);
}

static void do_say(char **words)
{
	answer(words[0]);
}

static void do_print(char **words)
{
	puts(words[0]);
}

static void do_env(char **words)
{
	const char *value = getenv(words[0]);
	if (value)
		answer(value);
	else
		puts("!unset");
}

static void do_read(char **words)
{
	answer_with_content(open(words[0], O_RDONLY));
}

static void do_write(char **words)
{
	put(words[0], O_TRUNC, words[1], strlen(words[1]), 1);
}

static void do_append(char **words)
{
	put(words[0], O_APPEND, words[1], strlen(words[1]), 1);
}

static void do_fill(char **words)
{
	static char block[MIB];
	memset(block, 'x', sizeof(block));
	put(words[0], O_TRUNC, block, sizeof(block), number(words[1]));
}

static void do_mkdir(char **words)
{
	answer_whether(mkdir(words[0], 0777) == 0);
}

static void do_rename(char **words)
{
	answer_whether(rename(words[0], words[1]) == 0);
}

static void do_remove(char **words)
{
	answer_whether(remove(words[0]) == 0);
}

static void do_symlink(char **words)
{
	answer_whether(symlink(words[0], words[1]) == 0);
}

static void do_link(char **words)
{
	answer_whether(link(words[0], words[1]) == 0);
}

static void do_truncate(char **words)
{
	answer_whether(truncate(words[0], number(words[1])) == 0);
}

static void do_date(char **words)
{
	struct timespec when = { .tv_sec = number(words[1]) };
	answer_whether(utimensat(AT_FDCWD, words[0], (struct timespec[]){ when, when }, 0) == 0);
}

static void do_list(char **words)
{
	struct dirent **entries;
	int count = scandir(words[0], &entries, NULL, alphasort);
	if (count < 0) {
		answer_whether(false);
		return;
	}
	const char *gap = "";
	for (int i = 0; i < count; i++) {
		const char *name = entries[i]->d_name;
		if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0) {
			printf("%s%s", gap, name);
			gap = " ";
		}
		free(entries[i]);
	}
	free(entries);
	putchar('\n');
}

/* Copies standard input to both outputs, with no answer. */
static void do_tee(char **words)
{
	(void)words;
	char bytes[TEXT_MAX];
	for (ssize_t size; (size = read(STDIN_FILENO, bytes, sizeof(bytes))) != 0;)
		if (size < 0 || !write_all(STDOUT_FILENO, bytes, (size_t)size) ||
		    !write_all(STDERR_FILENO, bytes, (size_t)size))
			exit(EXIT_MISUSED);
}

static void do_line(char **words)
{
	(void)words;
	char line[TEXT_MAX];
	if (fgets(line, sizeof(line), stdin))
		answer_bytes(line, strcspn(line, "\n"));
	else
		puts("!end");
}

static void do_terminals(char **words)
{
	(void)words;
	printf("terminals %d%d%d\n", isatty(0), isatty(1), isatty(2));
}

static void do_exit(char **words)
{
	exit(number(words[0]));
}

static void do_abort(char **words)
{
	(void)words;
	abort();
}

static void do_linger(char **words)
{
	(void)words;
	sleep(LINGER_S);
	puts("finished");
}

static void do_spin(char **words)
{
	(void)words;
	for (time_t end = time(NULL) + LINGER_S; time(NULL) < end;)
		for (volatile int i = 0; i < MIB; i++)
			continue;
	puts("finished");
}

static void do_hog(char **words)
{
	for (int left = number(words[0]); left > 0; left--) {
		volatile char *block = malloc(MIB);
		if (!block) {
			answer_whether(false);
			return;
		}
		for (int at = 0; at < MIB; at += TEXT_MAX)
			block[at] = 1;
	}
	answer_whether(true);
}

#ifndef __wasi__
static void do_cwd(char **words)
{
	(void)words;
	char path[TEXT_MAX];
	answer(getcwd(path, sizeof(path)) ? path : "");
}

static void do_chmod(char **words)
{
	answer_whether(chmod(words[0], (mode_t)strtol(words[1], NULL, 8)) == 0);
}

/* Tries each way to a file with these mode bits, in a folder. */
static void do_mark(char **words)
{
	mode_t mode = (mode_t)strtol(words[1], NULL, 8);
	int folder = open(words[0], O_RDONLY | O_DIRECTORY);
	close(openat(folder, "created", O_WRONLY | O_CREAT, mode));
	(void)mknodat(folder, "node", S_IFREG | mode, 0);
	close(openat(folder, "by-path", O_WRONLY | O_CREAT, 0755));
	(void)fchmodat(folder, "by-path", mode, 0);
	int fd = openat(folder, "by-descriptor", O_WRONLY | O_CREAT, 0755);
	fchmod(fd, mode);
	answer_whether(close(fd) == 0 && close(folder) == 0);
}

static void do_size(char **words)
{
	(void)words;
	struct winsize size = { 0 };
	ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
	printf("size %dx%d\n", size.ws_row, size.ws_col);
}

/* Says "ready", and then the number of the signal once it has come. */
static void do_catch(char **words)
{
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, number(words[0]));
	sigprocmask(SIG_BLOCK, &set, NULL);
	puts("ready");
	fflush(stdout);
	printf("%d\n", sigtimedwait(&set, NULL, &(struct timespec){ .tv_sec = LINGER_S }));
}

/* Answers with how many processes there are then, this one included. */
static void do_fork(char **words)
{
	int count = 1;
	for (pid_t pid; count < number(words[0]) && (pid = fork()) >= 0; count++) {
		if (pid == 0) {
			setsid();
			sleep(LINGER_S);
			_exit(0);
		}
	}
	printf("%d\n", count);
}

/* Answers with what a shell line prints. */
static void do_sh(char **words)
{
	FILE *shell = popen(words[0], "r"); /* NOLINT(cert-env33-c): that is the verb */
	if (!shell)
		exit(EXIT_MISUSED);
	char text[TEXT_MAX];
	size_t size = fread(text, 1, sizeof(text), shell);
	if (pclose(shell) != 0)
		putchar('!');
	answer_bytes(text, size);
}

static struct sockaddr_in address_of(const char *host, const char *port)
{
	return (struct sockaddr_in){ .sin_family = AF_INET,
				     .sin_port = htons((uint16_t)number(port)),
				     .sin_addr.s_addr = inet_addr(host) };
}

/* Answers with all that a server sends. */
static void do_dial(char **words)
{
	struct sockaddr_in address = address_of(words[0], words[1]);
	int fd = socket(AF_INET, SOCK_STREAM, 0);
	if (connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		answer_whether(false);
	else
		answer_with_content(fd);
}

/* Says "ready", sends one client a text, and answers with all that the client sends. */
static void do_serve(char **words)
{
	struct sockaddr_in address = address_of("127.0.0.1", words[0]);
	int fd = socket(AF_INET, SOCK_STREAM, 0);
	if (bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 || listen(fd, 1) < 0)
		exit(EXIT_MISUSED);
	puts("ready");
	fflush(stdout);
	int client = accept(fd, NULL, NULL);
	write_all(client, words[1], strlen(words[1]));
	answer_with_content(client);
}
#endif

static const struct verb {
	const char *name;
	int word_count;
	void (*act)(char **words);
} VERBS[] = {
	{ "say", 1, do_say },
	{ "print", 1, do_print },
	{ "env", 1, do_env },
	{ "read", 1, do_read },
	{ "write", 2, do_write },
	{ "append", 2, do_append },
	{ "fill", 2, do_fill },
	{ "mkdir", 1, do_mkdir },
	{ "rename", 2, do_rename },
	{ "remove", 1, do_remove },
	{ "symlink", 2, do_symlink },
	{ "link", 2, do_link },
	{ "truncate", 2, do_truncate },
	{ "date", 2, do_date },
	{ "list", 1, do_list },
	{ "tee", 0, do_tee },
	{ "line", 0, do_line },
	{ "terminals", 0, do_terminals },
	{ "exit", 1, do_exit },
	{ "abort", 0, do_abort },
	{ "linger", 0, do_linger },
	{ "spin", 0, do_spin },
	{ "hog", 1, do_hog },
#ifndef __wasi__
	{ "cwd", 0, do_cwd },
	{ "chmod", 2, do_chmod },
	{ "mark", 2, do_mark },
	{ "size", 0, do_size },
	{ "catch", 1, do_catch },
	{ "fork", 1, do_fork },
	{ "sh", 1, do_sh },
	{ "dial", 2, do_dial },
	{ "serve", 2, do_serve },
#endif
	{ NULL, 0, NULL },
};

int main(int argc, char **argv)
{
	for (int at = 1; at < argc;) {
		const struct verb *verb = VERBS;
		while (verb->name && strcmp(verb->name, argv[at]) != 0)
			verb++;
		if (!verb->name || at + verb->word_count >= argc) {
			fprintf(stderr, "probe: can't %s\n", argv[at]);
			return EXIT_MISUSED;
		}
		verb->act(argv + at + 1);
		fflush(stdout);
		at += 1 + verb->word_count;
	}
	return 0;
}
