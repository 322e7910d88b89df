/* One reader takes off the compression, so that what the other reads as tar can be hashed. */
#include "rootfs/image/unpack.h"

#include <archive_entry.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/progress.h"
#include "rootfs/image/extract.h"

#define CHUNK_BYTES (128 * KIB)
#define BLOCK_BYTES 512
#define STREAM_BYTES_MAX (2 * EXTRACT_BYTES_MAX)

/* No saved image has one of these at its top, and a root soon shows one. */
static const char *const ROOT_FOLDERS[] = {
	"bin", "boot", "dev", "etc", "lib", "usr", "var", NULL
};

struct reader {
	const struct unpack_request *how;
	struct unpack_result *result; /* shared with the process outside the jail */
	struct archive *plain, *tar;
	struct hasher hasher;
	struct progress progress;
	uint64_t plain_bytes;
	uint64_t member_end; /* where in those the content of the latest member ends */
	bool is_drained, is_padded;
	char input[CHUNK_BYTES], output[CHUNK_BYTES];
};

static la_ssize_t read_input(struct archive *archive, void *context, const void **bytes)
{
	struct reader *reader = context;
	ssize_t size = read(reader->how->jail.input_fd, reader->input, sizeof(reader->input));
	if (size < 0)
		archive_set_error(archive, errno, "%s", error_reason(-errno));
	else if (reader->progress.label)
		progress_add(&reader->progress, (uint64_t)size);
	*bytes = reader->input;
	return size;
}

static la_ssize_t read_plain(struct archive *archive, void *context, const void **bytes)
{
	struct reader *reader = context;
	la_ssize_t size = reader->is_drained ? 0
					     : archive_read_data(reader->plain, reader->output,
								 sizeof(reader->output));
	reader->is_drained = size == 0;
	if (size < 0 || (reader->plain_bytes += (uint64_t)size) > STREAM_BYTES_MAX) {
		const char *damage = archive_error_string(reader->plain) ?: "it ends too soon";
		archive_set_error(archive, EINVAL, "%s",
				  size < 0 ? damage : "it expands without end");
		return ARCHIVE_FATAL;
	}
	digest_add(&reader->hasher, reader->output, (size_t)size);
	*bytes = reader->output;
	return size;
}

/* Docker takes a layer that stops right after a member's content, or has no bytes at all. */
static la_ssize_t read_padded(struct archive *archive, void *context, const void **bytes)
{
	static const char ZEROS[3 * BLOCK_BYTES];
	struct reader *reader = context;
	la_ssize_t size = read_plain(archive, reader, bytes);
	if (size != 0 || reader->is_padded || reader->how->may_be_saved ||
	    reader->plain_bytes != reader->member_end)
		return size;
	reader->is_padded = true;
	*bytes = ZEROS;
	return sizeof(ZEROS);
}

static int refuse_damage(struct archive *archive, struct error *err)
{
	return refuse(err, "it is not a tar archive, or is damaged: %s",
		      archive_error_string(archive) ?: "it ends too soon");
}

static int open_readers(struct reader *reader, struct error *err)
{
	reader->plain = archive_read_new();
	reader->tar = archive_read_new();
	if (!reader->plain || !reader->tar)
		return fail(err, -ENOMEM, "read the archive");
	archive_read_support_filter_gzip(reader->plain);
	archive_read_support_filter_zstd(reader->plain);
	archive_read_support_filter_xz(reader->plain);
	archive_read_support_filter_bzip2(reader->plain);
	archive_read_support_format_raw(reader->plain);
	archive_read_support_format_empty(reader->plain);
	archive_read_support_format_tar(reader->tar);

	struct archive_entry *entry;
	if (archive_read_open(reader->plain, reader, NULL, read_input, NULL) != ARCHIVE_OK)
		return refuse_damage(reader->plain, err);
	int result = archive_read_next_header(reader->plain, &entry);
	reader->is_drained = result == ARCHIVE_EOF;
	if (result != ARCHIVE_OK && !reader->is_drained)
		return refuse_damage(reader->plain, err);
	if (archive_read_open(reader->tar, reader, NULL, read_padded, NULL) != ARCHIVE_OK)
		return refuse_damage(reader->tar, err);
	return 0;
}

/* Returns 1 if there may be more. */
static int read_member(struct reader *reader, struct extractor *extractor, struct error *err)
{
	/* A name that is not ASCII gives a warning in the C locale, and keeps its bytes. */
	struct archive_entry *entry;
	int result = archive_read_next_header(reader->tar, &entry);
	if (result != ARCHIVE_OK && result != ARCHIVE_WARN)
		return result == ARCHIVE_EOF ? 0 : refuse_damage(reader->tar, err);
	reader->member_end = (uint64_t)archive_filter_bytes(reader->tar, 0) +
			     (uint64_t)archive_entry_size(entry);
	const char *path = archive_entry_pathname(entry);
	if (!path)
		return refuse(err, "a member has no name");

	AUTO_POOL struct pool pool = { 0 };
	struct member member;
	int status = member_parse(&pool, path, &member, err);
	const char *path_inside = member.folder[0] ? member.folder : member.name;
	reader->result->is_root =
		status == 0 && reader->how->may_be_saved &&
		listed(ROOT_FOLDERS, pool_copy(&pool, path_inside, strcspn(path_inside, "/")));
	if (reader->result->is_root)
		return 0;
	status = status ?: extract_member(extractor, &member, reader->tar, entry, err);
	return status < 0 ? error_prefix(err, "%.200s", path) : 1;
}

static int read_members(struct reader *reader, struct extractor *extractor, struct error *err)
{
	int status;
	for (size_t count = 0; (status = read_member(reader, extractor, err)) > 0;)
		if (++count + extractor->stack.implied_count > EXTRACT_MEMBERS_MAX)
			return refuse(err, "it has over %d members", EXTRACT_MEMBERS_MAX);
	if (status < 0 || reader->how->may_be_saved)
		return status;

	/* The padding after the last member counts toward the digest. */
	const void *bytes;
	la_ssize_t size;
	while ((size = read_plain(reader->tar, reader, &bytes)) > 0)
		continue;
	return size < 0 ? refuse_damage(reader->tar, err) : 0;
}

static int finish_layer(const struct extractor *extractor, struct error *err)
{
	char bytes[32];
	snprintf(bytes, sizeof(bytes), "%llu", (unsigned long long)extractor->bytes);
	setxattr("/", UNPACK_BYTES_XATTR, bytes, strlen(bytes), 0);
	if (chmod("/", 0755) < 0 || (extractor->owners == OWNERS_KEPT && chown("/", 0, 0) < 0))
		return fail(err, -errno, "finish the layer");
	return 0;
}

static int work(void *context, const struct stack *stack, struct error *err)
{
	struct reader *reader = context;
	const struct unpack_request *how = reader->how;
	enum extract_owners of_layers = how->jail.ids->has_range ? OWNERS_KEPT : OWNERS_NOTED;
	struct extractor extractor = {
		.stack = *stack,
		.owners = how->may_be_saved ? OWNERS_NONE : of_layers,
		.bytes_max = excess(EXTRACT_BYTES_MAX, how->bytes_before),
	};
	int status = open_readers(reader, err) ?: read_members(reader, &extractor, err);
	progress_end(&reader->progress);
	extract_finish(&extractor);
	archive_read_free(reader->tar);
	archive_read_free(reader->plain);
	reader->result->diff_id = digest_end(&reader->hasher);
	reader->result->depends_on_lowers = extractor.stack.depends_on_lowers;
	return status ?: finish_layer(&extractor, err);
}

int unpack(const struct unpack_request *unpacking, struct unpack_result *unpacked,
	   struct error *err)
{
	struct stat st;
	if (fstat(unpacking->jail.input_fd, &st) < 0 ||
	    lseek(unpacking->jail.input_fd, 0, SEEK_SET) < 0 ||
	    mkdirat(unpacking->jail.folder_fd, unpacking->jail.target, 0700) < 0)
		return fail(err, -errno, "prepare to unpack it");
	struct unpack_result *result = mmap(NULL, sizeof(*result), PROT_READ | PROT_WRITE,
					    MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (result == MAP_FAILED)
		return fail(err, -errno, "prepare to unpack it");

	/* OpenSSL reads files when it starts. */
	struct reader reader = { unpacking, result, .hasher = digest_start(),
				 .progress = { unpacking->label, (uint64_t)st.st_size } };
	struct jail jail = unpacking->jail;
	jail.job = work;
	jail.context = &reader;
	int status = jail_run(&jail, err);
	digest_end(&reader.hasher);
	*unpacked = *result;
	munmap(result, sizeof(*result));
	unpacked->diff_id.text[sizeof(unpacked->diff_id.text) - 1] = '\0';
	if (status == 0 && !digest_is_valid(unpacked->diff_id.text))
		return refuse(err, "the unpacker gave no digest");
	return status;
}

uint64_t unpack_size(int folder_fd, const char *layer)
{
	char text[32] = "";
	AUTO_CLOSE int fd = open_exact(folder_fd, layer, O_RDONLY | O_DIRECTORY);
	if (fd >= 0)
		fgetxattr(fd, UNPACK_BYTES_XATTR, text, sizeof(text) - 1);
	return min_u64(strtoull(text, NULL, 10), EXTRACT_BYTES_MAX);
}
