/* What the name of a tar archive's member means in a layer. No I/O. */
#pragma once

#include "base/pool.h"

#define MEMBER_PATH_BYTES_MAX 4000
#define MEMBER_NAME_BYTES_MAX 255
#define MEMBER_DEPTH_MAX 256

enum member_role {
	MEMBER_FILE,     /* of any type */
	MEMBER_WHITEOUT, /* takes `name` out of the layers below */
	MEMBER_OPAQUE,   /* does so with all that `folder` holds */
	MEMBER_IGNORED,  /* the root itself, or the bookkeeping of AUFS */
};

struct member {
	enum member_role role;
	const char *folder; /* relative, with no empty, "." or ".." part; "" is the root */
	const char *name;
};

/* A leading slash means the layer's root. ".." is refused. */
int member_parse(struct pool *pool, const char *path, struct member *member, struct error *err);

/* For such relative paths. */
const char *member_join(struct pool *pool, const char *folder, const char *name);
