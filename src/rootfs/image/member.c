#include "rootfs/image/member.h"

#define WHITEOUT ".wh."
#define RESERVED WHITEOUT WHITEOUT
#define OPAQUE RESERVED ".opq"

const char *member_join(struct pool *pool, const char *folder, const char *name)
{
	if (!folder[0])
		return name;
	return name[0] ? pool_printf(pool, "%s/%s", folder, name) : folder;
}

static int choose_role(struct member *member, struct error *err)
{
	const char *hidden = after_prefix(member->name, WHITEOUT);
	if (same(member->name, OPAQUE))
		member->role = MEMBER_OPAQUE;
	else if (!member->name[0] || after_prefix(member->name, RESERVED))
		member->role = MEMBER_IGNORED;
	else if (hidden && (!hidden[0] || same(hidden, ".") || same(hidden, "..")))
		return refuse(err, "it is a whiteout that names no file");
	else if (hidden)
		*member = (struct member){ MEMBER_WHITEOUT, member->folder, hidden };
	if (strlen(member->name) > MEMBER_NAME_BYTES_MAX)
		return refuse(err, "a part of its name has over %d bytes", MEMBER_NAME_BYTES_MAX);
	return 0;
}

int member_parse(struct pool *pool, const char *path, struct member *member, struct error *err)
{
	*member = (struct member){ MEMBER_FILE, "", "" };
	if (strlen(path) > MEMBER_PATH_BYTES_MAX)
		return refuse(err, "its path has over %d bytes", MEMBER_PATH_BYTES_MAX);
	for (int depth = 0; *(path += strspn(path, "/"));) {
		size_t size = strcspn(path, "/");
		const char *part = pool_copy(pool, path, size);
		path += size;
		if (same(part, "."))
			continue;
		if (same(part, ".."))
			return refuse(err, "its path has '..' in it");
		if (++depth > MEMBER_DEPTH_MAX)
			return refuse(err, "its path has over %d parts", MEMBER_DEPTH_MAX);
		if (after_prefix(member->name, RESERVED)) {
			member->role = MEMBER_IGNORED;
			return 0;
		}
		if (after_prefix(member->name, WHITEOUT))
			return refuse(err, "it lies beneath a whiteout");
		member->folder = member_join(pool, member->folder, member->name);
		member->name = part;
	}
	return pool_check(pool, err) ?: choose_role(member, err);
}
