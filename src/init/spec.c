#include "init/spec.h"

#include <sys/mman.h>

/* Address space only: a page costs nothing until it is written. */
#define SHARED_BYTES (64 * MIB)

int shared_map(struct shared_writer *writer, struct error *err)
{
	void *shared = mmap(NULL, SHARED_BYTES, PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (shared == MAP_FAILED)
		return fail(err, -errno, "share memory with the sandbox's init");
	*writer = (struct shared_writer){ .shared = shared, .used = sizeof(struct shared) };
	return 0;
}

void shared_unmap(struct shared_writer *writer)
{
	if (writer->shared)
		munmap(writer->shared, SHARED_BYTES);
	writer->shared = NULL;
}

int shared_withhold(const struct shared_writer *writer)
{
	return writer->shared && madvise(writer->shared, SHARED_BYTES, MADV_DONTFORK) < 0 ? -errno
											  : 0;
}

static void *copy(struct shared_writer *writer, const void *bytes, size_t size)
{
	size_t padded = (size + sizeof(void *) - 1) / sizeof(void *) * sizeof(void *);
	writer->is_full |= padded > SHARED_BYTES - writer->used;
	if (writer->is_full)
		return NULL;
	void *place = memcpy((char *)writer->shared + writer->used, bytes, size);
	writer->used += padded;
	return place;
}

static const char *copy_string(struct shared_writer *writer, const char *string)
{
	return string ? copy(writer, string, strlen(string) + 1) : NULL;
}

static const char *const *copy_list(struct shared_writer *writer, const char *const *list)
{
	size_t count = 0;
	while (list[count])
		count++;
	const char **copied = copy(writer, list, (count + 1) * sizeof(*list));
	for (size_t i = 0; copied && i < count; i++)
		copied[i] = copy_string(writer, list[i]);
	return copied;
}

static struct layout copy_layout(struct shared_writer *writer, struct layout layout)
{
	struct step *steps = copy(writer, layout.steps, layout.count * sizeof(*steps));
	for (size_t i = 0; steps && i < layout.count; i++) {
		steps[i].path = copy_string(writer, steps[i].path);
		steps[i].source = copy_string(writer, steps[i].source);
		steps[i].text = steps[i].size > 0 ? copy(writer, steps[i].text, steps[i].size)
						  : copy_string(writer, steps[i].text);
		steps[i].layer = copy_string(writer, steps[i].layer);
		steps[i].omitted = steps[i].omitted ? copy_list(writer, steps[i].omitted) : NULL;
		steps[i].lowers = steps[i].lowers ? copy_list(writer, steps[i].lowers) : NULL;
		steps[i].sealed = steps[i].sealed ? copy_list(writer, steps[i].sealed) : NULL;
		steps[i].origin.label = NULL;
	}
	layout.steps = steps;
	return layout;
}

static int check_room(const struct shared_writer *writer, struct error *err)
{
	return writer->is_full ? fail(err, -E2BIG, "pass the plan to the sandbox") : 0;
}

int shared_put_base(struct shared_writer *writer, const struct layout *base, struct error *err)
{
	writer->shared->base = copy_layout(writer, *base);
	return check_room(writer, err);
}

int shared_put_config(struct shared_writer *writer, const struct init_config *config,
		      struct error *err)
{
	struct init_config copied = *config;
	copied.layout = copy_layout(writer, config->layout);
	if (config->engine_root.count > 0)
		copied.engine_root = copy_layout(writer, config->engine_root);
	copied.argv = config->argv ? copy_list(writer, config->argv) : NULL;
	copied.envp = copy_list(writer, config->envp);
	copied.directory = copy_string(writer, config->directory);
	writer->shared->config = copied;
	return check_room(writer, err);
}
