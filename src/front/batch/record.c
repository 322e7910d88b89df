#include "front/batch/record.h"

#include "front/lib/output.h"
#include "result/result.h"

static json_t *output_json(const struct hutch_output *output)
{
	AUTO_TEXT struct text text = { 0 };
	output_put(&text, output);
	return text.failed ? NULL : json_stringn(text_string(&text), text.size);
}

static json_t *with_output(json_t *record, const struct hutch_output *out,
			   const struct hutch_output *err)
{
	json_t *output = json_pack("{so so sI sI}", "stdout", output_json(out), "stderr",
				   output_json(err), "stdout_omitted", (json_int_t)out->omitted,
				   "stderr_omitted", (json_int_t)err->omitted);
	if (json_object_update_new(record, output) == 0)
		return record;
	json_decref(record);
	return NULL;
}

json_t *record_of_run(const struct hutch_result *result)
{
	return result ? with_output(json_loads(result->json, 0, NULL), &result->out, &result->err)
		      : NULL;
}

void record_set_error(json_t *record, const char *message)
{
	json_object_update_new(record,
			       json_pack("{ss si so}", "outcome", "error", "exit_code",
					 EXIT_HUTCH_FAILED, "message", json_printable(message)));
	json_object_set_new(record, "error_code", json_string(error_kind_name(ERROR_FAILED)));
}

json_t *record_of_error(const char *message)
{
	static const struct hutch_output NONE = { "" };
	json_t *record = json_pack("{sb}", "started", false);
	record_set_error(record, message);
	return with_output(record, &NONE, &NONE);
}

json_t *record_label(json_t *record, json_t *id, uint64_t line)
{
	json_t *labelled =
		json_pack("{si sO? sI sO sO}", "version", RECORD_VERSION, "id", id, "line",
			  (json_int_t)line, "outcome", json_object_get(record, "outcome"),
			  "exit_code", json_object_get(record, "exit_code"));
	if (json_object_update_missing(labelled, record) == 0)
		return labelled;
	json_decref(labelled);
	return NULL;
}

bool record_is_valid(const json_t *record)
{
	return json_text(record, "outcome")[0] &&
	       json_is_integer(json_object_get(record, "exit_code")) &&
	       json_is_string(json_object_get(record, "stdout")) &&
	       json_is_string(json_object_get(record, "stderr"));
}

json_t *record_parse(const char *bytes, size_t size)
{
	json_t *record = size > RECORD_BYTES_MAX ? NULL : json_loadb(bytes, size, 0, NULL);
	if (record_is_valid(record))
		return record;
	json_decref(record);
	return NULL;
}

static int add_bytes(const char *bytes, size_t size, void *text)
{
	text_add(text, bytes, size);
	return 0;
}

void record_put(struct text *text, const json_t *json, size_t flags)
{
	text->failed |= json_dump_callback(json, add_bytes, text,
					   RECORD_FLAGS | JSON_ENCODE_ANY | flags) < 0;
}
