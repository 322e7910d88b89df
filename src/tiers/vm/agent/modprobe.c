/* Loads the host's modules into a VM, whose own root need have neither them nor kmod. */
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "tiers/vm/agent/vm.h"
#include "tiers/vm/modules.h"

#define FLAG_COMPRESSED 4

int modprobe_load(const char *path)
{
	char magic[4] = "";
	AUTO_CLOSE int fd = open_trusted(AT_FDCWD, path, O_RDONLY);
	if (fd < 0 || pread(fd, magic, sizeof(magic), 0) < 0)
		return fd < 0 ? fd : -errno;
	int flags = memcmp(magic, "\177ELF", sizeof(magic)) == 0 ? 0 : FLAG_COMPRESSED;
	return syscall(SYS_finit_module, fd, "", flags) < 0 && errno != EEXIST ? -errno : 0;
}

int modprobe_main(const char *name)
{
	AUTO_POOL struct pool pool = { 0 };
	AUTO_TEXT struct text list = { 0 }, aliases = { 0 };
	struct strings names = { 0 }, files = { 0 };
	read_trusted(GUEST_MODULES_PATH "/modules.dep", MODULES_LIST_BYTES_MAX, &list);
	if (!modules_find(&pool, text_string(&list), name, &files) &&
	    read_trusted(GUEST_MODULES_PATH "/modules.alias", MODULES_LIST_BYTES_MAX, &aliases) ==
		    0)
		modules_find_aliases(&pool, text_string(&aliases), name, &names);
	for (size_t i = 0; i < names.count; i++)
		modules_find(&pool, text_string(&list), names.items[i], &files);
	int status = -ENOENT;
	for (size_t i = 0; i < files.count; i++)
		status = modprobe_load(path_join(&pool, GUEST_MODULES_PATH, files.items[i]));
	return status < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
