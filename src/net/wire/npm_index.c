/* npm's full document of a package, which alone says when each version was published. */
#include <stdio.h>

#include "net/wire/package_index.h"

#define FILE_NAME_BYTES_MAX 1024

struct packument {
	struct package_index *index;
	struct cursor versions, tags, times;
	struct releases kept;
	size_t mended_count;
};

struct semver {
	struct version_text core;
	struct version_text prerelease; /* empty for a release */
};

static struct semver semver_read(struct cursor version)
{
	struct semver semver = { version_text(version) };
	char *core = semver.core.text;
	core[strcspn(core, "+")] = '\0';
	char *dash = strchr(core, '-');
	if (dash) {
		semver.prerelease = version_text(cursor_over(dash + 1, strlen(dash + 1)));
		*dash = '\0';
	}
	return semver;
}

static int semver_compare(const struct semver *a, const struct semver *b)
{
	const char *x = a->prerelease.text, *y = b->prerelease.text;
	return strverscmp(a->core.text, b->core.text) ?: (!x[0] - !y[0]) ?: strverscmp(x, y);
}

static bool begin_alike(const char *a, const char *b, const char *stops)
{
	return strcspn(a, stops) == strcspn(b, stops) && strncmp(a, b, strcspn(a, stops)) == 0;
}

/* How well a version stands in for the one that a tag named: 0 if not at all. A tag other than
 * "latest" follows one major version, or one kind of prerelease. */
static int fitness(const struct semver *version, const struct semver *named, bool is_latest)
{
	bool is_release = !version->prerelease.text[0];
	bool is_lower = semver_compare(version, named) < 0;
	if (is_latest)
		return 1 + is_lower + 2 * is_release;
	if (!named->prerelease.text[0])
		return is_lower && is_release &&
		       begin_alike(version->core.text, named->core.text, ".");
	return is_lower && !is_release &&
	       begin_alike(version->prerelease.text, named->prerelease.text, ".-0123456789");
}

/* The version that a tag is to name; or no bytes, if it has to go. */
static struct cursor mend_tag(struct packument *packument, struct cursor tag, struct cursor version)
{
	if (!releases_find(&packument->index->held, version))
		return version;
	struct semver named = semver_read(version), best = { 0 };
	struct cursor found = cursor_over("", 0);
	bool is_latest = span_is(tag, "latest");
	if (packument->mended_count++ >= INDEX_TAGS_MENDED_MAX)
		return found;
	int best_fitness = 1;
	for (size_t i = 0; i < packument->kept.count; i++) {
		struct semver other = semver_read(packument->kept.items[i].version);
		int fit = fitness(&other, &named, is_latest);
		if (fit < best_fitness ||
		    (fit == best_fitness && found.left > 0 && semver_compare(&other, &best) <= 0))
			continue;
		best = other;
		best_fitness = fit;
		found = packument->kept.items[i].version;
	}
	return found;
}

static bool put_tags(struct packument *packument, struct text *out)
{
	struct json_scan scan = json_scan_object(packument->tags);
	text_put(out, "{");
	while (json_scan_next(&scan)) {
		struct cursor version = mend_tag(packument, scan.key, json_scan_string(scan.value));
		if (version.left == 0)
			continue;
		json_scan_put_key(&scan, out);
		text_put(out, "\"");
		span_put(version, out);
		text_put(out, "\"");
	}
	text_put(out, "}");
	return !scan.failed;
}

/* Of an object whose keys are versions. */
static bool put_unheld(struct package_index *index, struct cursor object)
{
	struct json_scan scan = json_scan_object(object);
	text_put(&index->out, "{");
	while (json_scan_next(&scan))
		if (!releases_find(&index->held, scan.key))
			json_scan_put(&scan, &index->out);
	text_put(&index->out, "}");
	return !scan.failed;
}

static enum index_status put_index(struct packument *packument, struct cursor document)
{
	struct package_index *index = packument->index;
	if (index->held.count > 0 && packument->kept.count == 0)
		return INDEX_TOO_YOUNG;
	bool is_valid = true;
	text_reserve(&index->out, document.left + KIB);
	text_put(&index->out, "{");
	for (struct json_scan scan = json_scan_object(document); json_scan_next(&scan);) {
		json_scan_put_key(&scan, &index->out);
		if (scan.value.at == packument->tags.at)
			is_valid &= put_tags(packument, &index->out);
		else if (scan.value.at == packument->versions.at ||
			 scan.value.at == packument->times.at)
			is_valid &= put_unheld(index, scan.value);
		else
			span_put(scan.value, &index->out);
	}
	text_put(&index->out, "}");
	return is_valid ? INDEX_WRITTEN : INDEX_MALFORMED;
}

static enum index_status put_version(struct packument *packument)
{
	struct package_index *index = packument->index;
	struct cursor asked = cursor_over(index->request->version, strlen(index->request->version));
	struct cursor named = asked, version = asked;
	if (!releases_find(&packument->kept, asked) && !releases_find(&index->held, asked)) {
		named = json_scan_string(json_scan_find(packument->tags, index->request->version));
		version = mend_tag(packument, asked, named);
	}
	if (releases_find(&packument->kept, version)) {
		span_put(json_scan_find(packument->versions, version_text(version).text),
			 &index->out);
		return index->out.size > 0 ? INDEX_WRITTEN : INDEX_MALFORMED;
	}
	const struct release *held = releases_find(&index->held, named);
	index->wanted_s = held ? held->time_s : TIME_UNKNOWN;
	return held ? INDEX_TOO_YOUNG : INDEX_NOT_FOUND;
}

/* The document's own URL for it could be another package's. */
static void tell_of_file(const struct package_index *index, struct release release)
{
	char file[FILE_NAME_BYTES_MAX];
	const char *name = index->request->name, *slash = strchr(name, '/');
	if (release.version.left <= INDEX_VERSION_BYTES_MAX &&
	    snprintf(file, sizeof(file), "/%s/-/%s-%s.tgz", name, slash ? slash + 1 : name,
		     version_text(release.version).text) < (int)sizeof(file))
		index->on_file(index->context, file, release.time_s);
}

static bool sort_versions(struct packument *packument)
{
	struct package_index *index = packument->index;
	struct releases times = { 0 };
	struct json_scan scan = json_scan_object(packument->times);
	while (json_scan_next(&scan))
		if (!releases_add(index->pool, &times,
				  (struct release){ scan.key, time_from_json(scan.value) }))
			return false;
	releases_sort(&times);

	/* Some early versions have no time of their own. None came after the last change. */
	const struct release *modified =
		releases_find(&times, cursor_over("modified", strlen("modified")));
	for (scan = json_scan_object(packument->versions); json_scan_next(&scan);) {
		const struct release *own = releases_find(&times, scan.key),
				     *time = own ?: modified;
		struct release release = { scan.key, time ? time->time_s : TIME_UNKNOWN };
		if (own)
			tell_of_file(index, release);
		if (!releases_add(index->pool,
				  release.time_s > index->cutoff_s ? &index->held
								   : &packument->kept,
				  release))
			return false;
	}
	releases_sort(&packument->kept);
	releases_sort(&index->held);
	return !scan.failed;
}

/* A client might read a repeated or escaped key otherwise than we do. */
static bool find_parts(struct packument *packument, struct cursor document)
{
	static const char *const KEYS[] = { "versions", "dist-tags", "time" };
	struct cursor *parts[] = { &packument->versions, &packument->tags, &packument->times };
	struct json_scan scan = json_scan_object(document);
	while (json_scan_next(&scan)) {
		if (memchr(scan.key.at, '\\', scan.key.left))
			return false;
		for (size_t i = 0; i < COUNT_OF(KEYS); i++) {
			if (span_is(scan.key, KEYS[i]) && parts[i]->at)
				return false;
			*parts[i] = span_is(scan.key, KEYS[i]) ? scan.value : *parts[i];
		}
	}

	/* A package that was unpublished has only a time. */
	for (size_t i = 0; i < COUNT_OF(KEYS); i++)
		*parts[i] = parts[i]->at ? *parts[i] : cursor_over("{}", 2);
	return !scan.failed;
}

enum index_status npm_index_filter(struct package_index *index, struct cursor document)
{
	struct packument packument = { index };
	if (!find_parts(&packument, document) || !sort_versions(&packument))
		return INDEX_MALFORMED;
	index->wanted_s = releases_first_time(&index->held);
	if (index->request->resource == PACKAGE_NPM_VERSION)
		return put_version(&packument);
	if (index->request->resource == PACKAGE_NPM_TAGS)
		return put_tags(&packument, &index->out) ? INDEX_WRITTEN : INDEX_MALFORMED;
	return put_index(&packument, document);
}
