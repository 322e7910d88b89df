/* Shows one path of a layer: its patch, and what a patch has no way to say. */
#include "changes/show.h"

#include "base/path.h"
#include "workspace/git/index.h"

bool show_read_side(struct patch_side *side, int root_fd, const char *path, const struct stat *st)
{
	side->mode = st->st_mode;
	return !(S_ISREG(st->st_mode) || S_ISLNK(st->st_mode)) ||
	       ((uint64_t)st->st_size <= PATCH_FILE_BYTES_MAX &&
		tree_read(root_fd, path, PATCH_FILE_BYTES_MAX, &side->text) == 0);
}

bool show_read_sides(struct review *review, const struct change *change, struct patch_sides *sides)
{
	sides->old.mode = sides->new.mode = change->own.st_mode;
	bool has_old = (change->is_conflict && change->has_base &&
			bases_read(review, change, &sides->old.text) == 0) ||
		       show_read_side(&sides->old, review->host_fds[change->root], change->path,
				      &change->host);
	if (change->content)
		text_add(&sides->new.text, change->content, change->content_size);
	return has_old && (change->content ||
			   show_read_side(&sides->new, change->own_fd, change->path, &change->own));
}

static void print_notes(struct review *review, const struct change *change,
			const struct patch_style *style)
{
	const char *name = review_name(review, change);
	mode_t host = change->host.st_mode, own = change->own.st_mode;
	bool is_folder = S_ISDIR(own ?: host), is_empty = is_folder && !change->has_children;
	if (change->branch)
		patch_note(style, false,
			   change->is_ahead ? "%s waits until you have merged %s"
					    : "%s arrives on the branch %s",
			   name, change->branch);
	else if (change->is_resolved)
		patch_note(style, false, "you have resolved the conflict in %s, so yours stays",
			   name);
	else if (change->is_conflict)
		patch_note(style, true, "CONFLICT: you have changed %s too", name);
	else if (change->is_merged)
		patch_note(style, false, "%s is merged with your own changes", name);
	if (change->risk)
		patch_note(style, true, "RISKY, held back without --allow-risky: %s (%s)", name,
			   change->risk);
	else if (change->mark)
		patch_note(style, true, "CHECK: %s (%s)", name, change->mark);

	if ((is_empty && !(host && own)) || S_ISFIFO(own ?: host))
		patch_note(style, false, "%s the %s %s", change_status(change),
			   is_folder ? "empty folder" : "FIFO", name);
	else if (same(change_status(change), "modified") &&
		 ((host ^ own) & (is_folder ? 01777 : 01666)))
		patch_note(style, false, "the mode of %s goes from %o to %o", name, host & 01777,
			   own & 01777);
}

void show_change(struct review *review, const struct change *change,
		 const struct patch_style *style)
{
	print_notes(review, change, style);
	AUTO_SIDES struct patch_sides sides = { 0 };
	if (!show_read_sides(review, change, &sides)) {
		patch_note(
			style, true,
			"%s is %s, and is too large for a patch, or unreadable: %jd bytes, from %jd",
			review_name(review, change), change_status(change),
			(intmax_t)change->own.st_size, (intmax_t)change->host.st_size);
	} else if (change->git_dir || strcasecmp(path_name(change->path), ".git") == 0) {
		patch_note(style, false, "%s is %s", review_name(review, change),
			   change_status(change));
		patch_print_commented(&sides.old.text, &sides.new.text, style);
	} else {
		patch_print_file(review->prefix, change->path, &sides, style);
	}
}

struct patch_size show_count(struct review *review, const struct change *change)
{
	AUTO_SIDES struct patch_sides sides = { 0 };
	return show_read_sides(review, change, &sides) ? patch_count(&sides)
						       : (struct patch_size){ .is_binary = true };
}

const char *show_stat_line(struct pool *pool, const char *status, struct patch_size size,
			   const char *name)
{
	const char *lines = size.is_binary
				    ? "binary"
				    : pool_printf(pool, "+%zu -%zu", size.added, size.removed);
	return pool_printf(pool, "%-9s %-12s %s", status, lines, name);
}

static const char *kind_of(mode_t mode)
{
	switch (mode & S_IFMT) {
	case S_IFDIR:
		return "folder";
	case S_IFLNK:
		return "link";
	case S_IFREG:
		return "file";
	case GITINDEX_MODE_SUBMODULE:
		return "submodule";
	default:
		return "fifo";
	}
}

json_t *show_describe(const char *name, mode_t old, mode_t new, struct patch_size size)
{
	AUTO_POOL struct pool pool = { 0 };
	mode_t mode = new ?: old;
	/* clang-format off */
	return json_pack("{so ss ss ss sI sI sb}",
		"path", json_printable(name),
		"status", patch_status(old, new),
		"kind", kind_of(mode),
		"mode", pool_printf(&pool, "%o", mode & ALLPERMS),
		"added_lines", (json_int_t)size.added, "removed_lines", (json_int_t)size.removed,
		"binary", size.is_binary);
	/* clang-format on */
}
