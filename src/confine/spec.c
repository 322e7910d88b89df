#include "confine/spec.h"

#include <sys/mman.h>

/* Address space only: a page costs nothing until it is written. */
#define SHARED_BYTES (64 * MIB)

struct writer {
	char *at;
	size_t left;
	bool is_full;
};

struct orders *orders_map(struct error *err)
{
	void *shared = mmap(NULL, SHARED_BYTES, PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (shared != MAP_FAILED)
		return shared;
	fail(err, -errno, "share memory with the sandbox's init");
	return NULL;
}

void orders_unmap(struct orders *shared)
{
	if (shared)
		munmap(shared, SHARED_BYTES);
}

static void *copy(struct writer *writer, const void *bytes, size_t size)
{
	size_t padded = (size + sizeof(void *) - 1) / sizeof(void *) * sizeof(void *);
	writer->is_full |= padded > writer->left;
	if (writer->is_full)
		return NULL;
	void *place = memcpy(writer->at, bytes, size);
	writer->at += padded;
	writer->left -= padded;
	return place;
}

static const char *copy_string(struct writer *writer, const char *string)
{
	return string ? copy(writer, string, strlen(string) + 1) : NULL;
}

static const char *const *copy_list(struct writer *writer, const char *const *list)
{
	size_t count = 0;
	while (list[count])
		count++;
	const char **copied = copy(writer, list, (count + 1) * sizeof(*list));
	for (size_t i = 0; copied && i < count; i++)
		copied[i] = copy_string(writer, list[i]);
	return copied;
}

int orders_publish(struct orders *shared, const struct orders *orders, struct error *err)
{
	struct writer writer = { .at = (char *)(shared + 1), .left = SHARED_BYTES - sizeof(*shared) };
	struct orders out = *orders;
	out.argv = copy_list(&writer, orders->argv);
	out.envp = copy_list(&writer, orders->envp);
	out.directory = copy_string(&writer, orders->directory);

	struct step *steps = copy(&writer, out.layout.steps, out.layout.count * sizeof(*steps));
	for (size_t i = 0; steps && i < out.layout.count; i++) {
		steps[i].path = copy_string(&writer, steps[i].path);
		steps[i].source = copy_string(&writer, steps[i].source);
		steps[i].text = copy_string(&writer, steps[i].text);
		steps[i].origin = NULL;
	}
	out.layout.steps = steps;
	*shared = out;
	return writer.is_full ? fail(err, -E2BIG, "pass the plan to the sandbox") : 0;
}
