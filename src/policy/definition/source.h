/* Finds definition files, and reads each once. One in a project may be a sandbox's work. */
#pragma once

#include "base/resolve.h"
#include "policy/definition/setting.h"
#include "policy/definition/srt/parse.h"

#define DEFINITION_FILE_NAME "hutch.yaml"

enum source_format {
	SOURCE_OURS,
	SOURCE_SRT,
	SOURCE_EITHER,
};

struct source {
	enum source_format format; /* set before it is read */
	const char *name;          /* for people; NULL if there is no such file */
	struct resolved place;     /* its path is NULL for what is built in */
	const char *text;
	struct setting_list settings; /* no path in them depends on where the file lies */
	struct srt_extras extras;     /* only in srt's format */
};

/* $XDG_CONFIG_HOME/hutch */
const char *source_user_folder(struct pool *pool);

/* Reads a file beneath that folder, if it is there. Links are followed, as dotfiles need. */
int source_read_users(struct pool *pool, const char *name, struct source *source,
		      struct error *err);

/*
 * The path of the file for a workspace, which is resolved: its own, or else the nearest above it in
 * the same git repository. If there is neither, where its own would be.
 */
const char *source_find_projects(struct pool *pool, const char *workspace);

/* Reads the file at a resolved path, if it is there. It must not be a link. */
int source_read_projects(struct pool *pool, const char *path, struct source *source,
			 struct error *err);

/* Resolves a file that the user named, as paths_resolve() does. */
int source_locate(struct pool *pool, const struct policy *flags, const char *typed,
		  const char **path, struct error *err);

/* If the value is a relative path, makes it start from `folder`, and returns true. */
bool source_anchor(struct pool *pool, struct setting *setting, const char *folder);
