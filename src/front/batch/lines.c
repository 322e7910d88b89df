#include "front/batch/lines.h"

#include <errno.h>

int lines_next(struct lines *lines)
{
	struct text *text = &lines->text;
	text->size = 0;
	text_add(text, "", 0);
	lines->start = lines->end;
	int byte;
	while ((byte = getc_unlocked(lines->file)) != EOF) {
		lines->end++;
		if (byte == '\n')
			break;
		if (text->size <= lines->bytes_max)
			text_add(text, &(char){ (char)byte }, 1);
	}
	lines->is_whole = byte == '\n';
	if (ferror(lines->file))
		return -EIO;
	return text->failed ? -ENOMEM : lines->end > lines->start;
}

int lines_seek(struct lines *lines, uint64_t offset)
{
	lines->start = lines->end = offset;
	return fseeko(lines->file, (off_t)offset, SEEK_SET) < 0 ? -errno : 0;
}

void lines_close(struct lines *lines)
{
	if (lines->file)
		fclose(lines->file);
	text_free(&lines->text);
	lines->file = NULL;
}
