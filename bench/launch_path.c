/*
 * Linked into a build with -finstrument-functions, for launch_path.py. It marks each function that
 * is entered in a shared file, which init and every other fork inherit.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define UNTRACED __attribute__((no_instrument_function))

/* NOLINTBEGIN(*reserved-identifier, cert-dcl*): the linker and the compiler choose these names */
extern char __executable_start;
void __cyg_profile_func_enter(void *function, void *caller);
void __cyg_profile_func_exit(void *function, void *caller);

/* One byte for each address in the program. */
static char *marks;

UNTRACED __attribute__((constructor)) static void map_marks(void)
{
	const char *path = getenv("LAUNCH_PATH_MARKS");
	struct stat st;
	int fd = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
	if (fd < 0 || fstat(fd, &st) < 0)
		return;
	marks = mmap(NULL, (size_t)st.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	close(fd);
}

UNTRACED void __cyg_profile_func_enter(void *function, void *caller)
{
	(void)caller;
	if (marks)
		marks[(char *)function - &__executable_start] = 1;
}

UNTRACED void __cyg_profile_func_exit(void *function, void *caller)
{
	(void)function;
	(void)caller;
}
/* NOLINTEND(*reserved-identifier, cert-dcl*) */
