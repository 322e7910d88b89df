/* Reads the settings of Anthropic's sandbox-runtime, srt. They are untrusted JSON. No I/O. */
#pragma once

#include "policy/options.h"

#define SRT_SEARCH_DEPTH_DEFAULT 3
#define SRT_SEARCH_DEPTH_MAX 10

/* What the file says that no option of ours can. */
struct srt_extras {
	struct strings notices;           /* each names something that is left out */
	struct setting_list denied_ports; /* of every host: "" for all ports, or ":PORT" */
	struct setting_list withheld;     /* names of variables */
	struct strings literals;          /* the very values of the paths that are no globs */
	const char *forbids_asking;       /* the origin of strictAllowlist, if it is on; or NULL */
	bool allows_git_config, allows_sockets;
	bool is_lasting; /* the loader sets it, for a sandbox that will store its options */
	int search_depth;
};

/*
 * Each origin is "NAME:KEY". Rules are in our spelling, but paths are as srt has them, and mean
 * nothing until srt_translate() has seen them. The limits are those of a definition.
 */
int srt_parse(struct pool *pool, const char *name, const char *bytes, size_t size,
	      struct setting_list *settings, struct srt_extras *extras, struct error *err);

/* Whether a text that is no definition of ours was meant for srt. */
bool srt_resembles(const char *text);
