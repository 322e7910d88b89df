/* Results on standard output, and progress on standard error. */
#pragma once

#include "front/batch/record.h"
#include "front/batch/table.h"

struct report {
	int signal_fd; /* ends the wait for a reader that has stopped reading */
	uint64_t total, done, failed;
	uint64_t earlier; /* of those done, the ones that took no time */
	uint64_t began_ms, shown_ms;
	bool has_bar, is_drawn, goes_to_terminal, goes_to_file;
	struct table printed;
};

#define REPORT_CLOSED ((struct report){ .printed.fd = -1 })

void report_begin(struct report *report, uint64_t total, int signal_fd);

/* For a resume with `>>`: notes the results that the file has, so that none is printed twice. */
int report_index_printed(struct report *report, const char *folder, struct error *err);

/* `earlier` is the same result as an earlier run would have printed it; or NULL. */
int report_result(struct report *report, const json_t *record, const json_t *earlier,
		  struct error *err);

/* Shows the progress, if that is due. */
void report_tick(struct report *report);

void report_say(struct report *report, const char *format, ...) PRINTF_LIKE(2, 3);

/* Shows where it has come to. */
void report_end(struct report *report);
