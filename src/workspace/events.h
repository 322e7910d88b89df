/* Hears from inotify which folders have changed. It is only a hint of where to look first. */
#pragma once

#include "workspace/manifest.h"

struct events {
	int fd;            /* -1 until the first events_watch() */
	struct text marks; /* a byte for each watch, by its number */
	bool is_whole;     /* each folder that should have a watch has one */
	bool has_news;
	bool is_urgent; /* of a host-run path or a secret, by its name */
	bool has_lost;  /* news, so that all must be looked at */
};

/* Gives the folders that lack one a watch, and marks them dirty. Installed packages get none. */
void events_watch(struct events *events, struct manifest *manifest);

void events_read(struct events *events);

/* Marks the folders that there is news of dirty. */
void events_take(struct events *events, struct manifest *manifest);
