#include "workspace/trusted.h"

#include "base/path.h"

json_t *trusted_load(const struct store *store)
{
	return records_load(store->fd, STORE_TRUSTED, &(struct error){ 0 });
}

const char *trusted_key(struct pool *pool, const char *path, mode_t mode,
			const struct text *content)
{
	return store_digest(pool, pool_printf(pool, "%o %s", mode & (S_IFMT | S_IXUSR), path),
			    content);
}

/* Only its log has the stashes below the latest. */
static bool names_commits(const struct folder *folder, const struct file *file)
{
	return (file->entry.flags & ENTRY_REF) ||
	       (folder_has(folder, ENTRY_IN_GIT) && same(file->name, "stash") &&
		ends_with(folder->path, "/logs/refs"));
}

static bool belongs(const struct folder *folder, const struct file *file)
{
	return names_commits(folder, file) ||
	       ((file->entry.flags & (ENTRY_HOST_RUN | ENTRY_SUSPECT)) == ENTRY_HOST_RUN &&
		!folder_has(folder, ENTRY_IN_GIT));
}

static void add(const struct store *store, json_t *trusted, struct pool *pool,
		const struct folder *folder, const struct file *file)
{
	AUTO_TEXT struct text content = { 0 };
	const struct file_path path = folder_path(folder, file->name);
	if (pool_note(pool, store_read(store, &file->entry, SURVEY_READ_BYTES_MAX, &content),
		      path.text) < 0)
		return;
	if (names_commits(folder, file))
		records_set(pool, trusted, path.text, text_string(&content));
	else
		records_set(pool, trusted, trusted_key(pool, path.text, file->entry.mode, &content),
			    "");
}

int trusted_update(const struct survey *survey, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	json_t *trusted = NULL;
	FOR_EACH_FOLDER (folder, &survey->manifest) {
		FOR_EACH_FILE (file, folder) {
			if (!(file->entry.flags & ENTRY_NEWLY_KEPT) ||
			    (file->entry.flags & ENTRY_OF_RUN) || !belongs(folder, file))
				continue;
			trusted = trusted ?: trusted_load(&survey->store) ?: json_object();
			add(&survey->store, trusted, &pool, folder, file);
		}
	}
	int status = pool_check(&pool, err);
	if (status == 0 && trusted)
		status = records_save(survey->store.fd, STORE_TRUSTED, trusted, false, err);
	json_decref(trusted);
	return status;
}
