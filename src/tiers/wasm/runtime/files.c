/* WASI's calls on descriptors. The module's numbers lead only to what it has been given. */
#include <dirent.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/fd.h"
#include "tiers/wasm/runtime/calls.h"

#define NS_PER_S 1000000000
#define AT_POSITION (-1)
#define ADVICE_LAST 5
#define ENTRIES_BYTES (32 * KIB)

enum {
	TIME_IS_GIVEN = 1,
	TIME_IS_NOW = 2
};

/* In the order of WASI's bits. */
static const int FLAGS[] = { O_APPEND, O_DSYNC, O_NONBLOCK, O_RSYNC, O_SYNC };

struct span {
	uint32_t address, size;
};

/* What is left of an iovec. */
struct spans {
	struct span items[WASM_IOVECS_MAX];
	size_t next;
	uint64_t bytes;
};

int wasm_fd(const struct wasm_host *host, uint64_t number)
{
	return number < WASM_DESCRIPTORS_MAX ? host->descriptors[number].fd : -1;
}

int wasm_add_fd(struct wasm_host *host, int fd, const char *name)
{
	for (int number = 0; number < WASM_DESCRIPTORS_MAX; number++) {
		if (host->descriptors[number].fd < 0) {
			host->descriptors[number] = (struct wasm_descriptor){ fd, name };
			return number;
		}
	}
	close(fd);
	return -EMFILE;
}

int wasm_open_flags(uint64_t flags)
{
	int ours = 0;
	for (size_t i = 0; i < COUNT_OF(FLAGS); i++)
		ours |= flags >> i & 1 ? FLAGS[i] : 0;
	return ours;
}

static uint64_t file_type(unsigned type)
{
	static const uint8_t TYPES[] = {
		[DT_BLK] = 1, [DT_CHR] = 2, [DT_DIR] = 3, [DT_REG] = 4, [DT_SOCK] = 6, [DT_LNK] = 7,
	};
	return type < COUNT_OF(TYPES) ? TYPES[type] : 0;
}

static uint64_t time_ns(struct timespec time)
{
	return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec;
}

int wasm_store_stat(struct wasm_host *host, uint64_t address, const struct stat *st)
{
	uint64_t record[] = {
		st->st_dev,
		st->st_ino,
		file_type(IFTODT(st->st_mode)),
		st->st_nlink,
		(uint64_t)st->st_size,
		time_ns(st->st_atim),
		time_ns(st->st_mtim),
		time_ns(st->st_ctim),
	};
	return wasm_engine_store(&host->engine, address, record, sizeof(record));
}

/* From two times, and two flags for each. */
int wasm_read_times(const uint64_t *args, struct timespec times[2])
{
	for (size_t i = 0; i < 2; i++) {
		uint64_t how = args[2] >> 2 * i & (TIME_IS_GIVEN | TIME_IS_NOW);
		if (how == (TIME_IS_GIVEN | TIME_IS_NOW))
			return -EINVAL;
		times[i] = (struct timespec){ (time_t)(args[i] / NS_PER_S),
					      how == TIME_IS_GIVEN ? (long)(args[i] % NS_PER_S)
					      : how == TIME_IS_NOW ? UTIME_NOW
								   : UTIME_OMIT };
	}
	return 0;
}

int64_t wasm_fd_advise(struct wasm_host *host, const uint64_t *args)
{
	return wasm_fd(host, args[0]) < 0 ? -EBADF : args[3] > ADVICE_LAST ? -EINVAL : 0;
}

int64_t wasm_fd_allocate(struct wasm_host *host, const uint64_t *args)
{
	return -posix_fallocate(wasm_fd(host, args[0]), (off_t)args[1], (off_t)args[2]);
}

int64_t wasm_fd_close(struct wasm_host *host, const uint64_t *args)
{
	int fd = wasm_fd(host, args[0]);
	if (fd >= 0)
		host->descriptors[args[0]] = (struct wasm_descriptor){ -1 };
	return wasm_checked(close(fd));
}

int64_t wasm_fd_renumber(struct wasm_host *host, const uint64_t *args)
{
	if (wasm_fd(host, args[0]) < 0 || wasm_fd(host, args[1]) < 0)
		return -EBADF;
	if (args[0] == args[1])
		return 0;
	close(host->descriptors[args[1]].fd);
	host->descriptors[args[1]] = host->descriptors[args[0]];
	host->descriptors[args[0]] = (struct wasm_descriptor){ -1 };
	return 0;
}

int64_t wasm_fd_sync(struct wasm_host *host, const uint64_t *args)
{
	return wasm_checked(fsync(wasm_fd(host, args[0])));
}

/* To a module, a terminal is a character device with no right to seek. */
int64_t wasm_fd_fdstat_get(struct wasm_host *host, const uint64_t *args)
{
	struct stat st;
	int fd = wasm_fd(host, args[0]), ours = fcntl(fd, F_GETFL);
	if (ours < 0 || fstat(fd, &st) < 0)
		return -errno;

	uint64_t flags = 0, lacking = isatty(fd) ? WASM_RIGHTS_SEEK : 0;
	for (size_t i = 0; i < COUNT_OF(FLAGS); i++)
		flags |= (uint64_t)((ours & FLAGS[i]) == FLAGS[i]) << i;
	lacking |= (ours & O_ACCMODE) == O_RDONLY ? WASM_RIGHT_WRITE : 0;
	lacking |= (ours & O_ACCMODE) == O_WRONLY ? WASM_RIGHT_READ : 0;
	uint64_t record[] = { file_type(IFTODT(st.st_mode)) | flags << 16,
			      WASM_RIGHTS_ALL & ~lacking, WASM_RIGHTS_ALL };
	return wasm_engine_store(&host->engine, args[1], record, sizeof(record));
}

int64_t wasm_fd_fdstat_set_flags(struct wasm_host *host, const uint64_t *args)
{
	return wasm_checked(fcntl(wasm_fd(host, args[0]), F_SETFL, wasm_open_flags(args[1])));
}

int64_t wasm_fd_filestat_get(struct wasm_host *host, const uint64_t *args)
{
	struct stat st;
	return fstat(wasm_fd(host, args[0]), &st) < 0 ? -errno
						      : wasm_store_stat(host, args[1], &st);
}

int64_t wasm_fd_filestat_set_size(struct wasm_host *host, const uint64_t *args)
{
	return wasm_checked(ftruncate(wasm_fd(host, args[0]), (off_t)args[1]));
}

int64_t wasm_fd_filestat_set_times(struct wasm_host *host, const uint64_t *args)
{
	struct timespec times[2];
	return wasm_read_times(args + 1, times)
		       ?: wasm_checked(futimens(wasm_fd(host, args[0]), times));
}

static const char *preopened_name(const struct wasm_host *host, uint64_t number)
{
	return wasm_fd(host, number) < 0 ? NULL : host->descriptors[number].name;
}

/* The low half says that it is a folder. */
int64_t wasm_fd_prestat_get(struct wasm_host *host, const uint64_t *args)
{
	const char *name = preopened_name(host, args[0]);
	return name ? (int64_t)(strlen(name) << 32) : -EBADF;
}

int64_t wasm_fd_prestat_dir_name(struct wasm_host *host, const uint64_t *args)
{
	const char *name = preopened_name(host, args[0]);
	if (!name || strlen(name) > args[2])
		return name ? -ENAMETOOLONG : -EBADF;
	return wasm_engine_store(&host->engine, args[1], name, strlen(name));
}

int64_t wasm_fd_seek(struct wasm_host *host, const uint64_t *args)
{
	return args[2] > SEEK_END
		       ? -EINVAL
		       : wasm_checked(lseek(wasm_fd(host, args[0]), (off_t)args[1], (int)args[2]));
}

int64_t wasm_fd_tell(struct wasm_host *host, const uint64_t *args)
{
	return wasm_checked(lseek(wasm_fd(host, args[0]), 0, SEEK_CUR));
}

static int load_spans(struct wasm_host *host, uint64_t address, uint64_t count, struct spans *spans)
{
	spans->next = spans->bytes = 0;
	if (count > WASM_IOVECS_MAX)
		return -EINVAL;
	if (wasm_engine_load(&host->engine, address, spans->items, count * sizeof(struct span)) < 0)
		return -EFAULT;
	for (const struct span *span = spans->items; span < spans->items + count; span++) {
		if (!wasm_engine_holds(&host->engine, span->address, span->size))
			return -EFAULT;
		spans->bytes += span->size;
	}
	return spans->bytes > UINT32_MAX ? -EINVAL : 0;
}

/* Fills the buffer from the next spans, or those from it. They have `size` bytes or more. */
static int move_spans(struct wasm_host *host, struct spans *spans, size_t size, bool to_buffer)
{
	for (size_t done = 0, part; done < size; done += part) {
		struct span *span = &spans->items[spans->next];
		char *at = host->buffer + done;
		part = min_u64(span->size, size - done);
		if (to_buffer ? wasm_engine_load(&host->engine, span->address, at, part)
			      : wasm_engine_store(&host->engine, span->address, at, part))
			return -EFAULT;
		span->address += part;
		span->size -= part;
		spans->next += span->size == 0;
	}
	return 0;
}

/* A call is cut short only where the kernel cuts it short, since programs count on that. */
static int64_t transfer(struct wasm_host *host, const uint64_t *args, off_t offset, bool writes)
{
	struct spans spans;
	int fd = wasm_fd(host, args[0]);
	int status = fd < 0 ? -EBADF : load_spans(host, args[1], args[2], &spans);
	if (status < 0)
		return status;

	uint64_t done = 0;
	while (done < spans.bytes) {
		struct iovec part = { host->buffer,
				      min_u64(spans.bytes - done, WASM_BUFFER_BYTES) };
		if (writes && move_spans(host, &spans, part.iov_len, true) < 0)
			return -EFAULT;
		off_t at = offset == AT_POSITION ? offset : (off_t)((uint64_t)offset + done);
		ssize_t moved = (writes ? pwritev2 : preadv2)(fd, &part, 1, at, 0);
		if (moved < 0)
			return done > 0 ? (int64_t)done : -errno;
		if (!writes && move_spans(host, &spans, (size_t)moved, false) < 0)
			return -EFAULT;
		done += (uint64_t)moved;
		if ((size_t)moved < part.iov_len)
			break;
	}
	return (int64_t)done;
}

int64_t wasm_fd_read(struct wasm_host *host, const uint64_t *args)
{
	return transfer(host, args, AT_POSITION, false);
}

int64_t wasm_fd_write(struct wasm_host *host, const uint64_t *args)
{
	return transfer(host, args, AT_POSITION, true);
}

int64_t wasm_fd_pread(struct wasm_host *host, const uint64_t *args)
{
	return args[3] > INT64_MAX ? -EINVAL : transfer(host, args, (off_t)args[3], false);
}

int64_t wasm_fd_pwrite(struct wasm_host *host, const uint64_t *args)
{
	return args[3] > INT64_MAX ? -EINVAL : transfer(host, args, (off_t)args[3], true);
}

/* A listing that doesn't fill the module's buffer is the last. The kernel's offsets are cookies. */
int64_t wasm_fd_readdir(struct wasm_host *host, const uint64_t *args)
{
	_Alignas(struct dirent64) char entries[ENTRIES_BYTES];
	AUTO_TEXT struct text listing = { 0 };
	int fd = wasm_fd(host, args[0]);
	if (lseek(fd, (off_t)args[3], SEEK_SET) < 0)
		return -errno;

	for (ssize_t size;
	     listing.size < args[2] && (size = getdents64(fd, entries, ENTRIES_BYTES));) {
		if (size < 0)
			return -errno;
		for (ssize_t at = 0; at < size;) {
			const struct dirent64 *entry = (const struct dirent64 *)(entries + at);
			uint64_t head[] = { (uint64_t)entry->d_off, entry->d_ino,
					    strlen(entry->d_name) | file_type(entry->d_type)
									    << 32 };
			text_add(&listing, (const char *)head, sizeof(head));
			text_put(&listing, entry->d_name);
			at += entry->d_reclen;
		}
	}
	size_t size = min_u64(listing.size, args[2]);
	return listing.failed ? -ENOMEM
			      : wasm_engine_store(&host->engine, args[1], listing.data, size)
					?: (int64_t)size;
}
