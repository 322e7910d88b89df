#include "front/lib/output.h"

#include <inttypes.h>

void output_put(struct text *text, const struct hutch_output *output)
{
	text_add_unicode(text, output->bytes, output->gap);
	if (output->omitted > 0)
		text_printf(text, "\n[... %" PRIu64 " bytes left out ...]\n", output->omitted);
	text_add_unicode(text, output->bytes + output->gap, output->size - output->gap);
}
