#include "rootfs/sudo/owner.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "base/cursor.h"
#include "base/ids.h"

static bool read_id(struct cursor *cursor, uint32_t *id)
{
	bool has_digit = false;
	uint64_t number = 0;
	for (; number < ID_UNCHANGED && isdigit(cursor_peek(cursor)); has_digit = true)
		number = number * 10 + (uint64_t)(cursor_next(cursor) - '0');
	*id = (uint32_t)number;
	return has_digit && number < ID_UNCHANGED;
}

bool owner_parse(const char *bytes, size_t size, struct owner *owner)
{
	struct cursor cursor = cursor_over(bytes, size);
	return read_id(&cursor, &owner->uid) && cursor_skip(&cursor, ":") &&
	       read_id(&cursor, &owner->gid) && cursor.left == 0;
}

bool owner_load(const char *path, bool follows, struct owner *owner)
{
	char text[OWNER_TEXT_MAX];
	ssize_t size =
		(follows ? getxattr : lgetxattr)(path, IDS_OWNER_ATTRIBUTE, text, sizeof(text));
	if (size > 0 && owner_parse(text, (size_t)size, owner))
		return true;
	*owner = (struct owner){ 0 };
	return false;
}

int owner_save(const char *path, bool follows, struct owner owner)
{
	char text[OWNER_TEXT_MAX];
	size_t size = (size_t)snprintf(text, sizeof(text), "%u:%u", owner.uid, owner.gid);
	int status;
	if (owner.uid == 0 && owner.gid == 0)
		status = (follows ? removexattr : lremovexattr)(path, IDS_OWNER_ATTRIBUTE);
	else
		status = (follows ? setxattr : lsetxattr)(path, IDS_OWNER_ATTRIBUTE, text, size, 0);
	if (status == 0 || errno == ENODATA || errno == ENOTSUP)
		return 0;
	status = -errno;
	struct stat st;
	bool is_special = fstatat(AT_FDCWD, path, &st, follows ? 0 : AT_SYMLINK_NOFOLLOW) == 0 &&
			  !S_ISREG(st.st_mode) && !S_ISDIR(st.st_mode);
	return is_special ? 0 : status;
}
