/* Reads envd's answer to POST /execute, which is hostile: HTTP, with one JSON event to a line. No
 * I/O. */
#pragma once

#include "base/json.h"
#include "front/lib/capture.h"
#include "net/wire/body.h"

#define EXECUTION_TEXT_BYTES (32 * KIB)
#define EXECUTION_EVENT_BYTES_MAX (8 * MIB)
#define EXECUTION_IMAGES_MAX 8
#define EXECUTION_IMAGE_BYTES_MAX (3 * MIB) /* of all together */

enum execution_state {
	EXECUTION_AT_HEAD,
	EXECUTION_AT_BODY,
	EXECUTION_COMPLETE,
	EXECUTION_MALFORMED,
};

struct execution {
	enum execution_state state;
	struct capture text; /* output, results and errors, as they came */
	json_t *images;      /* as MCP's content; or NULL */
	bool has_failed;

	struct text unread, line;
	size_t scanned, image_bytes;
	struct body body;
	bool is_line_too_long, is_refusal;
};

#define EXECUTION_EMPTY                                                                            \
	{                                                                                          \
		.text.bytes_max = EXECUTION_TEXT_BYTES                                             \
	}

void execution_add(struct execution *execution, const char *bytes, size_t size);
void execution_free(struct execution *execution);
