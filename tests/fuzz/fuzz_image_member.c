#include "base/path.h"
#include "fuzz.h"
#include "rootfs/image/member.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_POOL struct pool pool = { 0 };
	struct member member;
	struct error err;
	if (member_parse(&pool, pool_copy(&pool, (const char *)data, size), &member, &err) < 0 ||
	    member.role == MEMBER_IGNORED)
		return 0;
	const char *path =
		pool_printf(&pool, "/%s", member_join(&pool, member.folder, member.name));
	REQUIRE(member.name[0] && !strchr(member.name, '/') && path_is_clean(path));
	REQUIRE(member.role != MEMBER_FILE || !strstr(path, "/.wh."));
	return 0;
}
