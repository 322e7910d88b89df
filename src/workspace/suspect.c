#include "workspace/suspect.h"

#include <signal.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/tree.h"

static bool is_trusted(const struct file *file)
{
	return file && (file->entry.flags & ENTRY_HOST_RUN) && !(file->entry.flags & ENTRY_SUSPECT);
}

/* A lease is refused while the file is open for writing, or mapped so. */
bool suspect_is_open_for_writing(const struct suspect *suspect)
{
	AUTO_CLOSE int folder_fd = survey_open_folder(suspect->folder, O_PATH);
	AUTO_CLOSE int fd = open_regular(folder_fd, suspect->file->name, O_RDONLY);
	return fd >= 0 && fcntl(fd, F_SETSIG, SIGURG) == 0 && fcntl(fd, F_SETLEASE, F_RDLCK) < 0 &&
	       errno == EAGAIN;
}

/* What has joined a checkpoint is judged as it lies there, since the file may have changed again.
 */
int suspect_read(const struct judge *judge, struct suspect *suspect)
{
	const struct entry *entry = &suspect->file->entry;
	if (!entry_has_content(entry))
		return -EINVAL;
	if (entry->flags & ENTRY_KEPT)
		return store_read(&judge->workspace->survey.store, entry, SURVEY_READ_BYTES_MAX,
				  &suspect->content);
	return survey_read(suspect->folder, suspect->file->name, SURVEY_READ_BYTES_MAX,
			   &suspect->content);
}

bool suspect_entries_are_alike(const struct entry *a, const struct entry *b)
{
	return ((a->mode ^ b->mode) & S_IFMT) == 0 && !(b->mode & ~a->mode & S_IXUSR);
}

bool suspect_has_content_of(const struct judge *judge, const struct suspect *suspect,
			    const struct file *old)
{
	AUTO_TEXT struct text text = { 0 };
	return old && suspect_entries_are_alike(&old->entry, &suspect->file->entry) &&
	       old->entry.size == suspect->content.size &&
	       store_read(&judge->workspace->survey.store, &old->entry, SURVEY_READ_BYTES_MAX,
			  &text) == 0 &&
	       memcmp(text_string(&text), text_string(&suspect->content), text.size) == 0;
}

static size_t depth_of(const char *path)
{
	size_t depth = 0;
	for (; *path; path++)
		depth += *path == '/';
	return depth;
}

bool suspect_is_copy_of_trusted(const struct judge *judge, const struct suspect *suspect)
{
	const struct folder *git = folder_git(suspect->folder);
	const char *path = suspect->path.text,
		   *suffix = git ? path_below(path, git->path) : suspect->rule.suffix;
	if (!suffix || S_ISLNK(suspect->file->entry.mode) || suspect->role == GIT_FILE_COMMONDIR)
		return false;
	FOR_EACH_FOLDER (folder, &judge->before) {
		const struct file *old = folder_file(folder, suspect->file->name);
		if (!is_trusted(old) || !folder_git(folder) != !git)
			continue;
		const struct file_path old_path = folder_path(folder, old->name);
		bool is_moved = entry_is_same(&old->entry, &suspect->file->entry);
		if (ends_with(old_path.text, suffix) && depth_of(old_path.text) <= depth_of(path) &&
		    (is_moved || !git) && suspect_has_content_of(judge, suspect, old))
			return true;
	}
	return false;
}

const struct version *suspect_find_version(const struct judge *judge, const char *path,
					   const struct suspect *suspect)
{
	for (const struct version *version = judge->versions; version; version = version->next)
		if (same(version->path, path) &&
		    (!suspect ||
		     (suspect_entries_are_alike(&version->entry, &suspect->file->entry) &&
		      version->content.size == suspect->content.size &&
		      memcmp(text_string(&version->content), text_string(&suspect->content),
			     version->content.size) == 0)))
			return version;
	return NULL;
}

void suspect_remember(struct judge *judge, const struct suspect *suspect)
{
	const struct version *known = suspect_find_version(judge, suspect->path.text, suspect);
	if (known && known == suspect_find_version(judge, suspect->path.text, NULL))
		return;
	struct version *version = pool_alloc(&judge->pool, sizeof(*version));
	if (!version)
		return;
	*version = (struct version){ judge->versions, pool_string(&judge->pool, suspect->path.text),
				     suspect->file->entry };
	text_add(&version->content, text_string(&suspect->content), suspect->content.size);
	judge->pool.failed |= version->content.failed;
	judge->versions = version;
}

bool suspect_has_changed_since_survey(const struct suspect *suspect)
{
	AUTO_CLOSE int folder_fd = survey_open_folder(suspect->folder, O_PATH);
	struct stat st;
	if (folder_fd < 0 || tree_stat(folder_fd, suspect->file->name, &st) < 0)
		return false;
	const struct entry now = entry_of(&st);
	return !entry_is_same(&now, &suspect->file->entry);
}

static bool is_named(const struct manifest *manifest, const char *path)
{
	return path_holder(path, &manifest->named) != NULL;
}

void suspect_describe(const struct judge *judge, struct suspect *suspect, struct folder *folder,
		      struct file *file)
{
	*suspect = (struct suspect){ folder, file, folder_path(folder, file->name) };
	const char *path = suspect->path.text;
	const struct folder *git = folder_git(folder);
	bool is_link = S_ISLNK(file->entry.mode);
	if (git)
		suspect->role = git_file_role(path_below(path, git->path), is_link);
	if (git_file_is_project_file(suspect->role, path))
		suspect->rule = rules_host_run(path_below(path, folder->root->top->path), is_link);
	if (is_named(&judge->workspace->survey.manifest, path))
		suspect->rule.traits &= ~(unsigned)RULE_GENERATED;

	/* A folder that is made into a repository gives the files that it had a new meaning. */
	const struct file *old = manifest_file(&judge->before, path);
	if (is_trusted(old) ||
	    (old && !(old->entry.flags & ENTRY_SUSPECT) && !git && !suspect->rule.traits))
		suspect->old = old;
}

void suspect_forget_versions(struct judge *judge)
{
	for (struct version *version = judge->versions; version; version = version->next)
		text_free(&version->content);
	judge->versions = NULL;
}
