/*
 * Takes young versions out of a registry's index of one package. Publishers write much of such a
 * document, so only what the registry itself states is believed. What has no time counts as young.
 */
#pragma once

#include "net/wire/json_scan.h"
#include "net/wire/package_request.h"

#define INDEX_RELEASES_MAX 500000
#define INDEX_TAGS_MENDED_MAX 100 /* the rest are dropped */
#define INDEX_VERSION_BYTES_MAX 256
#define TIME_UNKNOWN UINT64_MAX

enum index_status {
	INDEX_WRITTEN,
	INDEX_TOO_YOUNG, /* nothing is left of what was asked for */
	INDEX_NOT_FOUND,
	INDEX_MALFORMED,
};

struct release {
	struct cursor version;
	uint64_t time_s;
};

struct releases {
	struct release *items;
	size_t count;
};

struct package_index {
	struct pool *pool;
	const struct package_request *request;
	uint64_t cutoff_s; /* what came after it is young */

	/* Is told of each file, young or old, by the name that a request for it would have. */
	void (*on_file)(void *context, const char *name, uint64_t time_s);
	void *context;

	struct text out;
	struct releases held; /* these point into the document; a version may come many times */
	uint64_t wanted_s; /* with INDEX_TOO_YOUNG: when the oldest that would do was published */
};

enum index_status npm_index_filter(struct package_index *index, struct cursor document);
enum index_status pypi_index_filter(struct package_index *index, struct cursor document);

/* Of an HTTP date, and of a JSON string with a UTC time in ISO 8601; or TIME_UNKNOWN. */
uint64_t time_from_http(const char *text);
uint64_t time_from_json(struct cursor value);

/* Returns false if there is no room. */
bool releases_add(struct pool *pool, struct releases *releases, struct release release);

/* By version, as bytes, and then by time. */
void releases_sort(struct releases *releases);

/* The earliest with that version, of sorted releases; or NULL. */
const struct release *releases_find(const struct releases *releases, struct cursor version);

uint64_t releases_first_time(const struct releases *releases);

struct version_text {
	char text[INDEX_VERSION_BYTES_MAX + 1];
};

struct version_text version_text(struct cursor version);
