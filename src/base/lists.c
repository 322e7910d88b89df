#include "base/lists.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"

#define FIRST_TAG 'a'

void lists_pack(const struct strings *lists, size_t count, struct text *out)
{
	for (size_t list = 0; list < count; list++)
		for (size_t i = 0; i < lists[list].count; i++) {
			text_put_number(out, FIRST_TAG + list, 1);
			text_add(out, lists[list].items[i], strlen(lists[list].items[i]) + 1);
		}
}

bool lists_unpack(struct pool *pool, const struct text *text, struct strings *lists, size_t count)
{
	if (text->size > 0 && text->data[text->size - 1] != '\0')
		return false;
	for (size_t at = 0; at < text->size; at += strlen(text->data + at) + 1) {
		size_t list = (size_t)(text->data[at] - FIRST_TAG);
		if (list >= count)
			return false;
		strings_add(pool, &lists[list], pool_string(pool, text->data + at + 1));
	}
	return true;
}

int lists_write_text(const struct text *text)
{
	AUTO_CLOSE int fd = memfd_create("hutch-lists", MFD_CLOEXEC);
	if (fd < 0)
		return -errno;
	int status = text->failed ? -ENOMEM : write_all(fd, text->data, text->size);
	if (status == 0 && lseek(fd, 0, SEEK_SET) < 0)
		return -errno;
	return status ?: take_fd(&fd);
}

int lists_write(const struct strings *lists, size_t count)
{
	AUTO_TEXT struct text text = { 0 };
	lists_pack(lists, count, &text);
	return lists_write_text(&text);
}

int lists_read(struct pool *pool, int fd, struct strings *lists, size_t count)
{
	AUTO_TEXT struct text text = { 0 };
	int status = read_all(fd, LISTS_BYTES_MAX, &text);
	if (status < 0)
		return status;
	if (!lists_unpack(pool, &text, lists, count))
		return -EPROTO;
	return pool->failed ? -ENOMEM : 0;
}
