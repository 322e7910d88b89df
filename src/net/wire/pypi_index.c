/*
 * PyPI's simple index in JSON (PEP 691 and 700), and its JSON API. Each file has its own time, as
 * one can be added to a release long after the rest. The HTML index (PEP 503) has no times, so it
 * is written anew from the JSON.
 */
#include <jansson.h>

#include "net/wire/package_index.h"

#define FILE_ENTRY_BYTES_MAX (64 * KIB)

struct project {
	struct package_index *index;
	struct releases kept;
	bool is_malformed;
};

/* NAME-VERSION-TAGS.whl, or NAME-VERSION.tar.gz or .zip. */
static struct cursor version_of(struct cursor filename)
{
	struct version_text name = version_text(filename);
	bool is_wheel = ends_with(name.text, ".whl");
	const char *dash = is_wheel ? strchr(name.text, '-') : strrchr(name.text, '-');
	if (!dash)
		return filename;
	const char *end = is_wheel ? strchr(dash + 1, '-') : strstr(dash, ".tar");
	end = end ?: strrchr(dash, '.') ?: dash + strlen(dash);
	return cursor_over(filename.at + (dash + 1 - name.text), (size_t)(end - dash - 1));
}

static void tell_of_file(const struct package_index *index, struct cursor url, uint64_t time_s)
{
	AUTO_POOL struct pool pool = { 0 };
	struct urlpath path;
	if (cursor_skip(&url, "https://files.pythonhosted.org") &&
	    urlpath_read(&pool, (const char *)url.at, url.left, &path))
		index->on_file(index->context, path.cut, time_s);
}

/* Whether it is old enough. `version` has no bytes if only the file's name tells it. */
static bool judge_file(struct project *project, struct cursor file, struct cursor version)
{
	struct package_index *index = project->index;
	bool is_api = index->request->resource == PACKAGE_PYPI_API;
	uint64_t time_s = time_from_json(
		json_scan_find(file, is_api ? "upload_time_iso_8601" : "upload-time"));
	if (version.left == 0)
		version = version_of(json_scan_string(json_scan_find(file, "filename")));
	tell_of_file(index, json_scan_string(json_scan_find(file, "url")), time_s);
	bool is_old = time_s <= index->cutoff_s;
	project->is_malformed |= !releases_add(index->pool, is_old ? &project->kept : &index->held,
					       (struct release){ version, time_s });
	return is_old;
}

/* Writes the array of the old ones. Returns false if there were only young ones. */
static bool put_files(struct project *project, struct cursor files, struct cursor version,
		      struct text *out)
{
	size_t count = 0, kept = 0;
	struct json_scan scan = json_scan_array(files);
	text_put(out, "[");
	for (; !project->is_malformed && json_scan_next(&scan); count++) {
		if (!judge_file(project, scan.value, version))
			continue;
		json_scan_put(&scan, out);
		kept++;
	}
	text_put(out, "]");
	project->is_malformed |= scan.failed;
	return kept > 0 || count == 0;
}

static void put_versions(struct project *project, struct cursor versions, struct text *out)
{
	struct json_scan scan = json_scan_array(versions);
	text_put(out, "[");
	while (json_scan_next(&scan))
		if (releases_find(&project->kept, json_scan_string(scan.value)) ||
		    !releases_find(&project->index->held, json_scan_string(scan.value)))
			json_scan_put(&scan, out);
	text_put(out, "]");
	project->is_malformed |= scan.failed;
}

static void put_simple_json(struct project *project, struct cursor document, struct cursor files,
			    struct text *out)
{
	struct json_scan scan = json_scan_object(document);
	text_put(out, "{\"files\":");
	span_put(files, out);
	while (json_scan_next(&scan)) {
		if (span_is(scan.key, "files") || memchr(scan.key.at, '\\', scan.key.left))
			continue;
		json_scan_put_key(&scan, out);
		if (span_is(scan.key, "versions"))
			put_versions(project, scan.value, out);
		else
			span_put(scan.value, out);
	}
	text_put(out, "}");
	project->is_malformed |= scan.failed;
}

static void put_escaped(const char *text, struct text *out)
{
	static const char SPECIAL[] = "<>&\"";
	static const char *const ENTITIES[] = { "&lt;", "&gt;", "&amp;", "&quot;" };
	while (text && *text) {
		size_t size = strcspn(text, SPECIAL);
		text_add(out, text, size);
		text += size;
		if (*text)
			text_put(out, ENTITIES[strchr(SPECIAL, *text++) - SPECIAL]);
	}
}

/* `value` is a string, an object of hashes, true, or something that stands for none. */
static void put_attribute(const char *name, const json_t *value, const char *if_true,
			  struct text *out)
{
	const char *hash = json_string_value(json_object_get(value, "sha256"));
	if (!json_is_string(value) && !json_is_object(value) && !json_is_true(value))
		return;
	text_printf(out, " data-%s=\"%s", name, hash ? "sha256=" : "");
	put_escaped(hash ?: json_string_value(value) ?: if_true, out);
	text_put(out, "\"");
}

static bool put_link(struct cursor entry, struct text *out)
{
	json_t *file = entry.left <= FILE_ENTRY_BYTES_MAX
			       ? json_loadb((const char *)entry.at, entry.left, 0, NULL)
			       : NULL;
	if (!file)
		return false;
	const char *hash =
		json_string_value(json_object_get(json_object_get(file, "hashes"), "sha256"));
	text_put(out, "<a href=\"");
	put_escaped(json_string_value(json_object_get(file, "url")), out);
	text_put(out, hash ? "#sha256=" : "");
	put_escaped(hash, out);
	text_put(out, "\"");
	put_attribute("requires-python", json_object_get(file, "requires-python"), "", out);
	put_attribute("yanked", json_object_get(file, "yanked"), "", out);
	put_attribute("dist-info-metadata", json_object_get(file, "core-metadata"), "true", out);
	put_attribute("core-metadata", json_object_get(file, "core-metadata"), "true", out);
	put_attribute("provenance", json_object_get(file, "provenance"), "", out);
	text_put(out, ">");
	put_escaped(json_string_value(json_object_get(file, "filename")), out);
	text_put(out, "</a><br>\n");
	json_decref(file);
	return true;
}

static void put_simple_html(struct project *project, struct cursor files, struct text *out)
{
	text_put(out, "<!DOCTYPE html>\n<html><head><title>");
	put_escaped(project->index->request->name, out);
	text_put(out, "</title></head><body>\n");
	for (struct json_scan scan = json_scan_array(files); json_scan_next(&scan);)
		project->is_malformed |= !put_link(scan.value, out);
	text_put(out, "</body></html>\n");
}

static void filter_simple(struct project *project, struct cursor document)
{
	struct package_index *index = project->index;
	AUTO_TEXT struct text files = { 0 };
	put_files(project, json_scan_find(document, "files"), cursor_over("", 0), &files);
	releases_sort(&project->kept);
	releases_sort(&index->held);
	struct cursor kept = cursor_over(text_string(&files), files.size);
	if (index->request->resource == PACKAGE_PYPI_HTML)
		put_simple_html(project, kept, &index->out);
	else
		put_simple_json(project, document, kept, &index->out);
	index->out.failed |= files.failed;
}

static void put_releases(struct project *project, struct cursor releases, struct text *out)
{
	struct json_scan scan = json_scan_object(releases);
	text_put(out, "{");
	while (json_scan_next(&scan)) {
		AUTO_TEXT struct text files = { 0 };
		if (!put_files(project, scan.value, scan.key, &files))
			continue;
		json_scan_put_key(&scan, out);
		text_add(out, text_string(&files), files.size);
		out->failed |= files.failed;
	}
	text_put(out, "}");
	project->is_malformed |= scan.failed;
}

/* As PyPI chooses: one that is not yanked, then one that is final, then the highest. */
static struct json_scan find_latest(struct cursor releases)
{
	struct json_scan best = json_scan_object(releases);
	int best_rank = -1;
	for (struct json_scan scan = best; json_scan_next(&scan);) {
		struct json_scan files = json_scan_array(scan.value);
		struct version_text version = version_text(scan.key);
		if (!json_scan_next(&files))
			continue;
		int rank = 2 * !span_is(json_scan_find(files.value, "yanked"), "true") +
			   !strpbrk(version.text, "abcd");
		if (rank > best_rank ||
		    (rank == best_rank &&
		     strverscmp(version.text, version_text(best.key).text) > 0)) {
			best = scan;
			best_rank = rank;
		}
	}
	return best;
}

/* The document knows little of an older version, and null says so. */
static void put_older_info(struct cursor info, const struct json_scan *latest, struct text *out)
{
	static const char *const OF_FILES[] = { "requires_python", "yanked", "yanked_reason",
						NULL };
	static const char *const UNKNOWN[] = { "requires_dist", "provides_extra", "release_url",
					       NULL };
	struct json_scan files = json_scan_array(latest->value);
	json_scan_next(&files);
	text_put(out, "{\"version\":\"");
	span_put(latest->key, out);
	text_put(out, "\"");
	for (struct json_scan scan = json_scan_object(info); json_scan_next(&scan);) {
		struct version_text key = version_text(scan.key);
		if (listed(OF_FILES, key.text))
			scan.value = json_scan_find(files.value, key.text);
		if (listed(UNKNOWN, key.text) || scan.value.left == 0)
			scan.value = cursor_over("null", strlen("null"));
		if (!same(key.text, "version"))
			json_scan_put(&scan, out);
	}
	text_put(out, "}");
}

/* "info" and "urls" are of one version: the latest, unless the request names one. */
static void filter_api(struct project *project, struct cursor document)
{
	struct text *out = &project->index->out;
	AUTO_TEXT struct text urls = { 0 }, releases = { 0 };
	struct cursor info = json_scan_find(document, "info");
	struct cursor all = json_scan_find(document, "releases");
	bool is_old = put_files(project, json_scan_find(document, "urls"),
				json_scan_string(json_scan_find(info, "version")), &urls);
	if (all.left > 0)
		put_releases(project, all, &releases);
	struct json_scan latest = find_latest(cursor_over(text_string(&releases), releases.size));

	text_put(out, "{\"urls\":");
	span_put(is_old ? cursor_over(text_string(&urls), urls.size) : latest.value, out);
	if (all.left > 0)
		text_printf(out, ",\"releases\":%s", text_string(&releases));
	struct json_scan scan = json_scan_object(document);
	while (json_scan_next(&scan)) {
		if (span_is(scan.key, "urls") || span_is(scan.key, "releases") ||
		    memchr(scan.key.at, '\\', scan.key.left))
			continue;
		json_scan_put_key(&scan, out);
		if (span_is(scan.key, "info") && !is_old)
			put_older_info(scan.value, &latest, out);
		else
			span_put(scan.value, out);
	}
	text_put(out, "}");
	out->failed |= urls.failed || releases.failed;
	project->is_malformed |= scan.failed;
	releases_sort(&project->index->held);
}

enum index_status pypi_index_filter(struct package_index *index, struct cursor document)
{
	struct project project = { index };
	if (index->request->resource == PACKAGE_PYPI_API)
		filter_api(&project, document);
	else
		filter_simple(&project, document);
	if (project.is_malformed)
		return INDEX_MALFORMED;
	index->wanted_s = releases_first_time(&index->held);
	return index->held.count > 0 && project.kept.count == 0 ? INDEX_TOO_YOUNG : INDEX_WRITTEN;
}
