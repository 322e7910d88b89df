/* hutch's other programs are found from its own place, and never through PATH. */
#include <limits.h>
#include <unistd.h>

#include "plan/core/builder.h"

/* As they are built, and as they are installed. */
static const char *const PLACES[] = { "", "../libexec/hutch/" };

int plan_find_helper(struct pool *pool, const struct strings *writable, const char *name,
		     const char **path, struct error *err)
{
	char self[PATH_MAX] = { 0 };
	if (readlink("/proc/self/exe", self, sizeof(self) - 1) < 0)
		return fail(err, -errno, "find hutch's own program");
	const char *folder = path_parent(pool, self);
	struct resolved program;
	for (size_t i = 0; i < COUNT_OF(PLACES); i++) {
		if (resolve_from(pool, folder, pool_printf(pool, "%s%s", PLACES[i], name),
				 &program) < 0)
			continue;

		/* Where the command could replace hutch itself, there is nothing left to guard. */
		*path = program.path;
		if (path_holder(self, writable) ||
		    !(path_holder(program.path, writable) || resolved_link_in(&program, writable)))
			return 0;
		return refuse(
			err,
			"the command could replace %s, which runs outside the sandbox. Share less, or install hutch elsewhere",
			program.path);
	}
	return refuse(
		err,
		"this needs %s, which is neither in %s nor in %s/libexec/hutch. 'make install' puts it there",
		name, folder, path_parent(pool, folder));
}
