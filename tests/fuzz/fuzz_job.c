#include "front/batch/job.h"
#include "front/batch/record.h"
#include "fuzz.h"

/* A line of a jobs file, and a result from a journal or a node. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct job job = { .line = 1 };
	struct error err = { 0 };
	if (job_parse(&job, (const char *)data, size, &err) == 0) {
		REQUIRE(job.id && job.command.count > 0);
		REQUIRE(job.command.count + job.settings.count <= 2 * (size_t)JOB_WORDS_MAX);
		for (size_t i = 0; i < job.settings.count; i++)
			REQUIRE(!setting_has_name(&job.settings.items[i], "result"));
	} else {
		REQUIRE(err.text[0]);
	}

	AUTO_JSON json_t *record = record_parse((const char *)data, size);
	AUTO_JSON json_t *labelled = record ? record_label(record, job.id, 1) : NULL;
	AUTO_TEXT struct text line = { 0 };
	if (record) {
		record_put(&line, labelled, 0);
		REQUIRE(after_prefix(text_string(&line), RECORD_START) && !strchr(line.data, '\n'));
	}
	job_free(&job);
	return 0;
}
