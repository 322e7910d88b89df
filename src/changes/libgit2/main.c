/* hutch-libgit2: see protocol.h. It is started with no environment, and one socket. */
#include <stdlib.h>
#include <unistd.h>

#include "base/console.h"
#include "base/fd.h"
#include "base/program.h"
#include "changes/libgit2/confine.h"
#include "changes/libgit2/history_search.h"
#include "changes/libgit2/protocol.h"
#include "result/result.h"
#include "workspace/history.h"

#define BINARY_MARK "GIT binary patch\n"

struct databases {
	git_odb *host, *both;
};

/* Each operation returns its result, or a negative number if libgit2 has failed. */

static git_patch *compare(const struct text *sides, uint32_t flags)
{
	const git_diff_options options = { .version = GIT_DIFF_OPTIONS_VERSION,
					   .flags = flags,
					   .context_lines = 3 };
	git_patch *patch = NULL;
	git_patch_from_buffers(&patch, text_string(&sides[0]), sides[0].size, "x",
			       text_string(&sides[1]), sides[1].size, "x", &options);
	return patch;
}

/* Adds the patch from `mark` on, which leaves out the header with its made-up names. */
static int diff(const struct text *sides, uint32_t flags, const char *mark, struct text *output)
{
	git_patch *patch = compare(sides, flags);
	git_buf printed = { 0 };
	int status = patch ? git_patch_to_buf(&printed, patch) : -1;
	if (status == 0 && printed.ptr)
		text_put(output, strstr(printed.ptr, mark) ?: "");
	git_buf_dispose(&printed);
	git_patch_free(patch);
	return status;
}

static int merge(const struct text *sides, struct text *output)
{
	git_merge_file_input inputs[3];
	for (size_t i = 0; i < COUNT_OF(inputs); i++)
		inputs[i] = (git_merge_file_input){ GIT_MERGE_FILE_INPUT_VERSION,
						    text_string(&sides[i]), sides[i].size };
	git_merge_file_result merged = { 0 };
	if (git_merge_file(&merged, &inputs[0], &inputs[1], &inputs[2], NULL) < 0)
		return -1;
	bool is_clean = merged.automergeable;
	if (is_clean)
		text_add(output, merged.ptr ?: "", merged.len);
	git_merge_file_result_free(&merged);
	return is_clean;
}

static int read_object(git_odb *odb, const git_oid *id, struct text *output)
{
	git_odb_object *object;
	git_object_t type;
	size_t size;
	if (git_odb_read_header(&size, &type, odb, id) < 0 || size > LIBGIT2_OBJECT_BYTES_MAX ||
	    git_odb_read(&object, odb, id) < 0)
		return 0;
	text_add(output, git_odb_object_data(object), git_odb_object_size(object));
	type = git_odb_object_type(object);
	git_odb_object_free(object);
	return type;
}

static int perform(const struct databases *databases, uint64_t operation, const struct text *inputs,
		   struct text *output)
{
	git_oid id = { 0 };
	if (inputs[0].size == GIT_OID_RAWSZ)
		git_oid_fromraw(&id, (const unsigned char *)inputs[0].data);
	switch (operation) {
	case LIBGIT2_DIFF:
		return diff(inputs, GIT_DIFF_FORCE_TEXT, "@@ -", output);
	case LIBGIT2_DIFF_BINARY:
		return diff(inputs, GIT_DIFF_FORCE_BINARY | GIT_DIFF_SHOW_BINARY, BINARY_MARK,
			    output);
	case LIBGIT2_MERGE:
		return merge(inputs, output);
	case LIBGIT2_READ:
		return read_object(databases->both, &id, output);
	case LIBGIT2_HOST_HAS:
		return git_odb_exists_ext(databases->host, &id, GIT_ODB_LOOKUP_NO_REFRESH) > 0;
	default:
		return -1;
	}
}

static bool serve_request(const struct databases *databases)
{
	AUTO_TEXT struct text header = { 0 }, output = { 0 };
	struct text inputs[LIBGIT2_INPUTS_MAX] = { 0 };
	struct libgit2_request request;
	if (read_counted(PROGRAM_PASSED_FD, sizeof(request), &header) < 0)
		return false;
	memcpy(&request, header.data, sizeof(request));
	int result = 0;
	for (size_t i = 0; result == 0 && i < LIBGIT2_INPUTS_MAX; i++)
		result = read_counted(PROGRAM_PASSED_FD, request.sizes[i], &inputs[i]);
	if (result == 0)
		result = perform(databases, request.operation, inputs, &output);
	for (size_t i = 0; i < LIBGIT2_INPUTS_MAX; i++)
		text_free(&inputs[i]);

	const struct libgit2_reply reply = { (uint64_t)result, output.size };
	return result >= 0 && !output.failed &&
	       write_all(PROGRAM_PASSED_FD, &reply, sizeof(reply)) == 0 &&
	       write_all(PROGRAM_PASSED_FD, output.data, output.size) == 0;
}

/* The first of the folders is the host's. */
static void serve(const struct strings *folders)
{
	struct databases databases;
	if (confine(folders, &(struct error){ 0 }) < 0 || git_odb_new(&databases.host) < 0 ||
	    git_odb_new(&databases.both) < 0)
		return;
	if (folders->count > 0)
		confine_add_objects(databases.host, folders->items[0]);
	for (size_t i = 0; i < folders->count; i++)
		confine_add_objects(databases.both, folders->items[i]);
	while (serve_request(&databases))
		continue;
}

int main(int argc, char **argv)
{
	const char *task = argc > 1 ? argv[1] : "";
	bool searches = argc == 2 && same(task, HISTORY_TASK);
	bool serves = same(task, argc == 2 ? LIBGIT2_TEXT_TASK : LIBGIT2_OBJECTS_TASK);
	if (!searches && !serves) {
		console_say("this program is started by hutch. See: hutch --help");
		return EXIT_HUTCH_FAILED;
	}

	/* This reads only the system's files. */
	if (git_libgit2_init() < 0)
		return EXIT_FAILURE;
	if (searches)
		history_search_serve();
	else
		serve(&(struct strings){ (const char **)argv + 2, (size_t)argc - 2 });

	/* The filter would refuse what exit handlers do. */
	_exit(EXIT_SUCCESS);
}
