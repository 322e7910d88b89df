#include "workspace/ignores.h"

#include "base/path.h"
#include "workspace/git/lines.h"

void ignores_free(struct ignores *ignores)
{
	text_free(&ignores->rules);
}

static void add_rules(struct ignores *ignores, const struct folder *folder, const char *name,
		      const struct store *store)
{
	const struct file *file = folder_file(folder, name);
	if (!file || !S_ISREG(file->entry.mode) || file->entry.size > IGNORES_FILE_BYTES_MAX)
		return;
	if (ignores->rules.size > 0)
		text_put(&ignores->rules, "\n");
	if (store)
		store_read(store, &file->entry, IGNORES_FILE_BYTES_MAX, &ignores->rules);
	else
		survey_read(folder, name, IGNORES_FILE_BYTES_MAX, &ignores->rules);
}

void ignores_enter(struct ignores *ignores, const struct ignores *outer,
		   const struct folder *folder, const struct store *store)
{
	bool is_top = folder_child(folder, ".git") || folder_file(folder, ".git");
	*ignores = (struct ignores){ is_top ? NULL : outer, folder->path };
	add_rules(ignores, folder_child(folder_child(folder, ".git"), "info"), "exclude", store);
	add_rules(ignores, folder, ".gitignore", store);
}

bool ignores_match(const struct ignores *ignores, const char *path, bool is_folder)
{
	for (; ignores; ignores = ignores->outer) {
		enum gitlines_verdict verdict =
			ignores->rules.size == 0
				? GITLINES_SILENT
				: gitlines_ignore(ignores->rules.data,
						  path_below(path, ignores->folder), is_folder);
		if (verdict != GITLINES_SILENT)
			return verdict == GITLINES_IGNORED;
	}
	return false;
}
