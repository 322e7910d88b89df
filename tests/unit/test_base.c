#include "unit.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/expand.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/resolve.h"

struct scratch {
	struct pool pool;
	const char *top;
};

static int make_scratch(void **state)
{
	char name[] = "/tmp/hutch-unit.XXXXXX";
	struct scratch *scratch = *state = calloc(1, sizeof(*scratch));
	if (!scratch || !mkdtemp(name) || chdir(name) < 0)
		return -1;
	char *real = getcwd(NULL, 0);
	scratch->top = pool_string(&scratch->pool, real);
	free(real);
	return mkdir("a", 0700) | mkdir("a/b", 0700) | mknod("a/b/.key.pem", S_IFREG | 0600, 0) |
	       mknod("top.pem", S_IFREG | 0600, 0) | mkfifo("fifo", 0600) | symlink("a/b", "link") |
	       symlink("../../link/../gone", "a/b/dangling") | symlink("loop", "loop");
}

static int remove_one(const char *path, const struct stat *st, int type, struct FTW *where)
{
	(void)st, (void)type, (void)where;
	return remove(path);
}

static int remove_scratch(void **state)
{
	struct scratch *scratch = *state;
	int status = nftw(scratch->top, remove_one, 8, FTW_DEPTH | FTW_PHYS);
	pool_free(&scratch->pool);
	free(scratch);
	return status;
}

TEST(paths_nest_on_whole_names)
{
	assert_string_equal(path_below("/a/b/c", "/a"), "b/c");
	assert_string_equal(path_below("/a", "/a"), "");
	assert_string_equal(path_below("/a", "/"), "a");
	assert_null(path_below("/ab", "/a"));
	assert_null(path_below("/a", ""));
	assert_true(path_compare("/a/z", "/a-b") < 0);
}

TEST(paths_are_cleaned)
{
	AUTO_POOL struct pool pool = { 0 };
	assert_string_equal(path_clean(&pool, "//a/./b/../..c/.../"), "/a/..c/...");
	assert_string_equal(path_clean(&pool, "/../.."), "/");
}

TEST(text_cannot_drive_a_terminal)
{
	AUTO_TEXT struct text text = { 0 };
	text_put_printable(&text, "caf\xc3\xa9\x1b[2J\xc2\x9b\xe2\x80\xae\xc0\xaf\xff\n");
	assert_string_equal(text.data,
			    "caf\xc3\xa9\\x1b[2J\\xc2\\x9b\\xe2\\x80\\xae\\xc0\\xaf\\xff\\x0a");
}

TEST(lists_grow_and_stay_terminated)
{
	AUTO_POOL struct pool pool = { 0 };
	struct strings list = { 0 };
	for (int i = 0; i < 100; i++) {
		assert_true(strings_add_new(&pool, &list, pool_printf(&pool, "%0200d", i)));
		assert_null(list.items[list.count]);
	}
	assert_false(strings_add_new(&pool, &list, pool_printf(&pool, "%0200d", 7)));
}

TEST(errors_gather_context)
{
	struct error err;
	assert_int_equal(fail(&err, -ENOENT, "open %s", "x"), -ENOENT);
	error_prefix(&err, "--read");
	error_advise(&err, "Try again");
	assert_string_equal(err.text,
			    "--read: cannot open x: No such file or directory. Try again");
}

TEST(routes_keep_their_links)
{
	struct scratch *scratch = *state;
	struct resolved route;
	assert_int_equal(resolve_from(&scratch->pool, scratch->top, "link/../b/.key.pem", &route),
			 0);
	assert_string_equal(path_below(route.path, scratch->top), "a/b/.key.pem");
	assert_true(S_ISREG(route.st.st_mode));
	assert_int_equal(route.links.count, 1);
	assert_string_equal(route.targets.items[0], "a/b");

	assert_int_equal(resolve_from(&scratch->pool, scratch->top, "link/dangling/x", &route),
			 -ENOENT);
	assert_string_equal(path_below(route.path, scratch->top), "a/gone/x");
	assert_int_equal(route.links.count, 3);
	assert_int_equal(resolve_from(&scratch->pool, scratch->top, "loop", &route), -ELOOP);
}

TEST(untrusted_files_are_opened_warily)
{
	AUTO_TEXT struct text text = { 0 };
	assert_int_equal(read_exact(AT_FDCWD, "a/b/.key.pem", 10, &text), 0);
	assert_int_equal(read_exact(AT_FDCWD, "link/.key.pem", 10, &text), -ELOOP);
	assert_int_equal(read_exact(AT_FDCWD, "fifo", 10, &text), -EINVAL);
	assert_int_equal(read_trusted("/dev/zero", 10, &text), -EFBIG);
}

static size_t count_matches(struct scratch *scratch, const char *pattern)
{
	struct strings matches = { 0 };
	struct error err;
	assert_int_equal(expand_pattern(&scratch->pool, scratch->top, pattern, &matches, &err), 0);
	return matches.count;
}

TEST(patterns_match_dot_files_and_any_depth)
{
	assert_int_equal(count_matches(*state, "*.pem"), 1);
	assert_int_equal(count_matches(*state, "**/*.pem"), 2);
	assert_int_equal(count_matches(*state, "*/?/*.pem"), 1);
	assert_int_equal(count_matches(*state, "none/*"), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(paths_nest_on_whole_names),
		cmocka_unit_test(paths_are_cleaned),
		cmocka_unit_test(text_cannot_drive_a_terminal),
		cmocka_unit_test(lists_grow_and_stay_terminated),
		cmocka_unit_test(errors_gather_context),
		cmocka_unit_test(routes_keep_their_links),
		cmocka_unit_test(untrusted_files_are_opened_warily),
		cmocka_unit_test(patterns_match_dot_files_and_any_depth),
	};
	return cmocka_run_group_tests(tests, make_scratch, remove_scratch);
}
