/*
 * A map from strings to strings, in a file: a line with the format's version, each key and value
 * with a NUL after it, and the line again. Unlike JSON, it holds any path. In memory it is a JSON
 * object all the same, for the sake of the hash table.
 */
#pragma once

#include "base/json.h"

#define RECORDS_FORMAT_VERSION 1
#define RECORDS_BYTES_MAX (1024 * MIB)

/* Each returns NULL on failure. A missing file is an empty map. */
json_t *records_parse(const struct text *text, struct error *err);
json_t *records_load(int folder_fd, const char *name, struct error *err);

void records_write(json_t *records, struct text *out);

/* Replaces the file at a stroke. With `is_durable`, it also survives a crash of the machine. */
int records_save(int folder_fd, const char *name, json_t *records, bool is_durable,
		 struct error *err);

/* NULL if it isn't there. */
const char *records_get(const json_t *records, const char *key);

/* Running out of memory shows in the pool. */
void records_set(struct pool *pool, json_t *records, const char *key, const char *value);

/* A list lies under the keys PREFIX0, PREFIX1 and so on. Its items are copied. */
void records_get_list(struct pool *pool, const json_t *records, const char *prefix,
		      struct strings *list);
void records_set_list(struct pool *pool, json_t *records, const char *prefix,
		      const struct strings *list);
