/* The JSON documents that describe an image, in their OCI and Docker forms. No I/O. */
#pragma once

#include "base/json.h"
#include "store/lowers.h"

#define DOCUMENT_BYTES_MAX (4 * MIB)
#define DOCUMENT_LAYERS_BYTES_MAX (64 * KIB * MIB) /* together, as they are downloaded */
#define DOCUMENT_ENTRIES_MAX 4096                  /* in an index */
#define DOCUMENT_ENV_MAX 1024
#define DOCUMENT_PLATFORM_BYTES_MAX 64

#define AUTO_JSON __attribute__((cleanup(json_decrefp)))

struct blob {
	const char *digest; /* NULL for one that is known by its path alone */
	const char *path;   /* in a layout or a saved image */
	uint64_t size;      /* if it has a digest; 0 where the document does not say */
};

/* Which image of an index or an archive is wanted. */
struct image_selector {
	const char *platform; /* OS/ARCHITECTURE[/VARIANT] */
	const char *tag;      /* or "" */
};

struct description {
	const char *own_name; /* what an archive or a layout calls it; or NULL */
	const char *digest;   /* of the index or manifest that stands for it; or NULL */
	const char *platform;
	struct blob config, layers[LOWERS_MAX]; /* the lowest first */
	size_t layer_count;
	struct strings diff_ids, env;
};

/* This machine's. */
const char *document_platform(void);

bool document_is_platform(const char *text);

/* NULL on failure. A key that is there twice is one. */
json_t *document_parse(const struct text *text, struct error *err);

const char *document_blob_path(struct pool *pool, const char *digest);

static inline bool document_is_index(const json_t *document)
{
	return json_object_get(document, "manifests") != NULL;
}

/* `own_name` is left as it is, unless the entry that was chosen has one. */
int document_choose(struct pool *pool, const json_t *index, const struct image_selector *selector,
		    struct blob *chosen, const char **own_name, struct error *err);

/* Each fills in the blobs. The second reads the manifest.json of `docker save`. */
int document_read_manifest(struct pool *pool, const json_t *manifest, struct description *image,
			   struct error *err);
int document_read_saved(struct pool *pool, const json_t *list,
			const struct image_selector *selector, struct description *image,
			struct error *err);

/* Fills in the rest. */
int document_read_config(struct pool *pool, const json_t *config,
			 const struct image_selector *selector, struct description *image,
			 struct error *err);
