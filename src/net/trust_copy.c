#include "net/trust_copy.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "net/pem.h"
#include "net/redirect.h"
#include "net/trust_store.h"
#include "rootfs/copies.h"
#include "store/layer.h"

#define FAMILY "certificates-"
#define FORMAT_VERSION 1
#define SPARE_COPIES 7 /* projects may each name a bundle of their own */

/* A file that has just changed could change again and keep its ctime. */
#define SETTLED_NS (INT64_C(100) * NS_PER_MS)

static const char *const FILES[] = { REDIRECT_BUNDLE_PATH, TRUST_EXTRAS_PATH, TRUST_KEYSTORE_PATH };

/* They are read through the descriptors that were stamped, wherever the paths lead by then. */
struct bundles {
	int system_fd, own_fd;
};

static bool stamp_bundle(int fd, struct text *stamp)
{
	struct stat st;
	if (fd < 0 || fstat(fd, &st) < 0 || layer_is_later(&st, clock_coarse_ns() - SETTLED_NS))
		return false;
	text_printf(stamp, "%ju %ju %jd %jd %jd\n", (uintmax_t)st.st_dev, (uintmax_t)st.st_ino,
		    (intmax_t)st.st_size, (intmax_t)clock_ns(st.st_mtim),
		    (intmax_t)clock_ns(st.st_ctim));
	return true;
}

static bool read_bundle(struct pool *pool, int fd, struct strings *certificates)
{
	AUTO_TEXT struct text text = { 0 };
	return lseek(fd, 0, SEEK_SET) == 0 && read_all(fd, PEM_FILE_BYTES_MAX, &text) == 0 &&
	       pem_read(pool, text_string(&text), certificates) > 0;
}

static int write_file(void *folder_fd, const char *path, const struct text *content)
{
	AUTO_CLOSE int fd =
		create_exact(*(int *)folder_fd, path_name(path), O_WRONLY | O_EXCL, 0644);
	if (fd < 0)
		return fd;
	return fchmod(fd, 0644) < 0 ? -errno : write_all(fd, text_string(content), content->size);
}

static int convert(const void *context, int folder_fd, struct error *err)
{
	const struct bundles *bundles = context;
	AUTO_POOL struct pool pool = { 0 };
	struct strings certificates = { 0 };
	bool has_system = read_bundle(&pool, bundles->system_fd, &certificates);
	size_t system_count = certificates.count;
	if (!has_system || !read_bundle(&pool, bundles->own_fd, &certificates))
		return refuse(err, "a bundle holds no certificate");
	return trust_store_write(&pool, &certificates, system_count, "", write_file, &folder_fd,
				 err);
}

bool plan_trust_copy(struct plan *plan, const char *system_bundle, const char *own_bundle)
{
	struct pool *pool = &plan->pool;
	AUTO_CLOSE int system_fd = open_regular(AT_FDCWD, system_bundle, O_RDONLY),
		       own_fd = open_regular(AT_FDCWD, own_bundle, O_RDONLY);
	AUTO_TEXT struct text stamp = { 0 };
	if (!stamp_bundle(system_fd, &stamp) || !stamp_bundle(own_fd, &stamp))
		return false;
	const struct copy copy = {
		.folder = copies_folder(pool),
		.prefix = pool_printf(pool, FAMILY "v%d-%s", FORMAT_VERSION,
				      copies_stamp(pool, &stamp)),
		.name = "",
		.family = FAMILY,
		.spare_count = SPARE_COPIES,
		.write = convert,
		.context = &(struct bundles){ system_fd, own_fd },
	};

	struct resolved folder, files[COUNT_OF(FILES)];
	if (copies_use(plan, &copy, &folder, &(struct error){ 0 }) < 0)
		return false;
	for (size_t i = 0; i < COUNT_OF(FILES); i++)
		if (resolve_from(pool, folder.path, path_name(FILES[i]), &files[i]) < 0 ||
		    plan_is_hidden(plan, &files[i]))
			return false;
	for (size_t i = 0; i < COUNT_OF(FILES); i++)
		plan_add_share(plan, &files[i],
			       (struct step){ .path = FILES[i], .origin = FROM_SYSTEM });
	return true;
}
