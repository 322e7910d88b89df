#include "rootfs/image/document.h"

#include "base/path.h"
#include "store/image_name.h"

#define REF_NAME "org.opencontainers.image.ref.name"
#define FULL_NAME "io.containerd.image.name"
#define OFFERS_SHOWN_MAX 12

const char *document_platform(void)
{
#if defined(__x86_64__)
	return "linux/amd64";
#else
	return "linux/arm64";
#endif
}

bool document_is_platform(const char *text)
{
	const char *rest = after_prefix(text, "linux/");
	return rest && rest[0] && rest[0] != '/' && !ends_with(text, "/") &&
	       !rest[strspn(rest, "abcdefghijklmnopqrstuvwxyz0123456789_./")] &&
	       strchr(rest, '/') == strrchr(rest, '/') &&
	       strlen(text) <= DOCUMENT_PLATFORM_BYTES_MAX;
}

json_t *document_parse(const struct text *text, struct error *err)
{
	json_error_t problem;
	json_t *document =
		json_loadb(text_string(text), text->size, JSON_REJECT_DUPLICATES, &problem);
	if (!document)
		refuse(err, "it is not valid JSON: %s", problem.text);
	return document;
}

const char *document_blob_path(struct pool *pool, const char *digest)
{
	return pool_printf(pool, "blobs/sha256/%s", digest_digits(digest));
}

static int read_blob(struct pool *pool, const json_t *descriptor, uint64_t most, struct blob *blob,
		     struct error *err)
{
	const char *digest = json_text(descriptor, "digest");
	long long size = json_whole(descriptor, "size");
	if (!digest_is_valid(digest))
		return refuse(err, "'%.80s' is not a SHA-256 digest", digest);
	if (!json_is_integer(json_object_get(descriptor, "size")) || size < 0 ||
	    (uint64_t)size > most)
		return refuse(err, "%s claims %lld bytes, and must have from 0 to %llu", digest,
			      size, (unsigned long long)most);
	*blob = (struct blob){ pool_string(pool, digest), document_blob_path(pool, digest),
			       (uint64_t)size };
	return pool_check(pool, err);
}

/* Of a configuration, or of an entry's "platform". NULL if it names none. */
static const char *format_platform(struct pool *pool, const json_t *object)
{
	const char *variant = json_text(object, "variant");
	if (!json_text(object, "architecture")[0])
		return NULL;
	return pool_printf(pool, "%.20s/%.20s%s%.20s",
			   json_text(object, "os")[0] ? json_text(object, "os") : "linux",
			   json_text(object, "architecture"), variant[0] ? "/" : "", variant);
}

/* Higher is better, and 0 is unfit. A later variant may need instructions that the host lacks. */
static int rate_platform(const char *offered, const char *wanted)
{
	if (!offered)
		return 1;
	if (same(offered, wanted))
		return 5;
	const char *variant = path_below(offered, wanted);
	if (variant)
		return same(variant, "v1") || same(variant, "v8") ? 4 : 2;
	return path_within(wanted, offered) ? 3 : 0;
}

static int refuse_offers(const char *problem, const struct strings *offers, struct error *err)
{
	AUTO_TEXT struct text list = { 0 };
	for (size_t i = 0; i < offers->count && i < OFFERS_SHOWN_MAX; i++)
		text_printf(&list, "%s%.80s", i > 0 ? ", " : ". It has: ", offers->items[i]);
	return refuse(err, "%s%s%s", problem, text_string(&list),
		      offers->count > OFFERS_SHOWN_MAX ? ", and more" : "");
}

static int refuse_tag(struct pool *pool, const char *tag, const struct strings *tags,
		      struct error *err)
{
	if (!tag[0])
		return refuse_offers("it holds several images, so write PATH:TAG", tags, err);
	return refuse_offers(pool_printf(pool, "it has no image '%s'", tag), tags, err);
}

/* A name is also known by its tag alone, and by its other spellings. */
static bool has_name(struct pool *pool, const char *name, const char *tag)
{
	struct image_name own, wanted;
	struct error err;
	return same(name, tag) || ends_with(name, pool_printf(pool, ":%s", tag)) ||
	       (image_name_parse(pool, name, &own, &err) == 0 &&
		image_name_parse(pool, tag, &wanted, &err) == 0 && same(own.full, wanted.full));
}

/* Most tools put a bare tag in REF_NAME, and some a whole name. */
static const char *name_of_entry(const json_t *entry)
{
	const json_t *notes = json_object_get(entry, "annotations");
	return json_text(notes, FULL_NAME)[0] ? json_text(notes, FULL_NAME)
					      : json_text(notes, REF_NAME);
}

int document_choose(struct pool *pool, const json_t *index, const struct image_selector *selector,
		    struct blob *chosen, const char **own_name, struct error *err)
{
	const json_t *entries = json_object_get(index, "manifests"), *best = NULL;
	if (json_array_size(entries) == 0 || json_array_size(entries) > DOCUMENT_ENTRIES_MAX)
		return refuse(err, "an index must list from 1 to %d images", DOCUMENT_ENTRIES_MAX);
	struct strings tags = { 0 }, platforms = { 0 };
	int best_rate = 0;
	bool is_tie = false;
	for (size_t i = 0; i < json_array_size(entries); i++) {
		const json_t *entry = json_array_get(entries, i);
		const char *name = name_of_entry(entry),
			   *platform = format_platform(pool, json_object_get(entry, "platform"));
		if (name[0])
			strings_add_new(pool, &tags, name);
		if (selector->tag[0] && !has_name(pool, name, selector->tag))
			continue;
		if (platform && !same(platform, "unknown/unknown"))
			strings_add_new(pool, &platforms, platform);
		int rate = rate_platform(platform, selector->platform);
		if (rate > best_rate) {
			best = entry;
			best_rate = rate;
			is_tie = false;
		}
		is_tie |= best && rate == best_rate && !same(name, name_of_entry(best)) &&
			  !same(json_text(entry, "digest"), json_text(best, "digest"));
	}
	if (is_tie)
		return refuse_tag(pool, "", &tags, err);
	if (!best && selector->tag[0] && platforms.count == 0)
		return refuse_tag(pool, selector->tag, &tags, err);
	if (!best)
		return refuse_offers(
			pool_printf(pool, "it has no image for %s", selector->platform), &platforms,
			err);
	if (strpbrk(name_of_entry(best), ":/"))
		*own_name = pool_string(pool, name_of_entry(best));
	return read_blob(pool, best, DOCUMENT_BYTES_MAX, chosen, err);
}

static int count_layers(const json_t *layers, struct description *image, struct error *err)
{
	if (json_array_size(layers) == 0 || json_array_size(layers) > LOWERS_MAX)
		return refuse(err, "it has %zu layers, and must have from 1 to %d",
			      json_array_size(layers), LOWERS_MAX);
	image->layer_count = json_array_size(layers);
	return 0;
}

int document_read_manifest(struct pool *pool, const json_t *manifest, struct description *image,
			   struct error *err)
{
	const json_t *layers = json_object_get(manifest, "layers");
	if (json_whole(manifest, "schemaVersion") != 2)
		return refuse(err, "only manifests of schema version 2 can be read");
	if (count_layers(layers, image, err) < 0)
		return err->code;
	uint64_t bytes_left = DOCUMENT_LAYERS_BYTES_MAX;
	for (size_t i = 0; i < image->layer_count; i++) {
		const json_t *layer = json_array_get(layers, i);
		const char *type = json_text(layer, "mediaType");
		if (type[0] && (!strstr(type, ".tar") || strstr(type, "encrypted")))
			return refuse(err,
				      "layer %zu is of the type %.100s, which hutch can't unpack",
				      i + 1, type);
		if (read_blob(pool, layer, bytes_left, &image->layers[i], err) < 0)
			return err->code;
		bytes_left -= image->layers[i].size;
	}
	return read_blob(pool, json_object_get(manifest, "config"), DOCUMENT_BYTES_MAX,
			 &image->config, err);
}

static int choose_saved(struct pool *pool, const json_t *list,
			const struct image_selector *selector, const json_t **chosen,
			struct description *image, struct error *err)
{
	if (json_array_size(list) == 0 || json_array_size(list) > DOCUMENT_ENTRIES_MAX)
		return refuse(err, "it must list from 1 to %d images", DOCUMENT_ENTRIES_MAX);
	struct strings tags = { 0 };
	size_t count = 0;
	for (size_t i = 0; i < json_array_size(list); i++) {
		const json_t *names = json_object_get(json_array_get(list, i), "RepoTags");
		const char *found = NULL;
		for (size_t j = 0; j < json_array_size(names); j++) {
			const char *name = json_string_value(json_array_get(names, j)) ?: "";
			strings_add(pool, &tags, name);
			if (!found && (!selector->tag[0] || has_name(pool, name, selector->tag)))
				found = pool_string(pool, name);
		}
		if (found || !selector->tag[0]) {
			*chosen = json_array_get(list, i);
			image->own_name = found;
			count++;
		}
	}
	if (count != 1)
		return refuse_tag(pool, count > 1 ? "" : selector->tag, &tags, err);
	return 0;
}

int document_read_saved(struct pool *pool, const json_t *list,
			const struct image_selector *selector, struct description *image,
			struct error *err)
{
	const json_t *entry = NULL;
	if (choose_saved(pool, list, selector, &entry, image, err) < 0 ||
	    count_layers(json_object_get(entry, "Layers"), image, err) < 0)
		return err->code;
	for (size_t i = 0; i < image->layer_count; i++) {
		const json_t *path = json_array_get(json_object_get(entry, "Layers"), i);
		image->layers[i] =
			(struct blob){ .path = pool_string(pool, json_string_value(path) ?: "") };
	}

	/* The configuration's file is named by its digest, with or without ".json". */
	const char *path = json_text(entry, "Config"), *name = strrchr(path, '/');
	name = name ? name + 1 : after_prefix(path, DIGEST_PREFIX) ?: path;
	const char *digest = pool_printf(pool, DIGEST_PREFIX "%.*s", (int)strcspn(name, "."), name);
	image->config =
		(struct blob){ digest_is_valid(digest) ? digest : NULL, pool_string(pool, path) };
	return pool_check(pool, err);
}

static int read_env(struct pool *pool, const json_t *list, struct strings *env, struct error *err)
{
	if (json_array_size(list) > DOCUMENT_ENV_MAX)
		return refuse(err, "it sets over %d variables", DOCUMENT_ENV_MAX);
	for (size_t i = 0; i < json_array_size(list); i++) {
		const char *line = json_string_value(json_array_get(list, i)) ?: "";
		if (!line[0] || line[0] == '=')
			return refuse(err, "entry %zu of its Env is not NAME=VALUE", i + 1);

		/* To Docker, a bare name means that the variable is not set. */
		if (strchr(line, '='))
			strings_add(pool, env, pool_string(pool, line));
	}
	return pool_check(pool, err);
}

int document_read_config(struct pool *pool, const json_t *config,
			 const struct image_selector *selector, struct description *image,
			 struct error *err)
{
	image->platform = format_platform(pool, config);
	if (rate_platform(image->platform, selector->platform) == 0)
		return refuse(
			err,
			"it is for %s, not %s. To take it anyway, pull or import it with --platform %s",
			image->platform, selector->platform, image->platform);
	const json_t *ids = json_object_get(json_object_get(config, "rootfs"), "diff_ids");
	if (json_array_size(ids) != image->layer_count)
		return refuse(err, "it lists %zu layers, but the manifest lists %zu",
			      json_array_size(ids), image->layer_count);
	for (size_t i = 0; i < image->layer_count; i++) {
		const char *id = json_string_value(json_array_get(ids, i)) ?: "";
		if (!digest_is_valid(id))
			return refuse(err, "'%.80s' is not a SHA-256 digest", id);
		strings_add(pool, &image->diff_ids, pool_string(pool, id));
	}
	return read_env(pool, json_object_get(json_object_get(config, "config"), "Env"),
			&image->env, err);
}
