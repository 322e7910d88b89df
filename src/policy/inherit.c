#include "policy/inherit.h"

int inherit_parse(struct pool *pool, const char *value, struct inherit *out, struct error *err)
{
	char *keys = (char *)pool_string(pool, value);
	if (pool_check(pool, err) < 0)
		return err->code;
	char *dest = strsep(&keys, "#");
	const char *source = strsep(&dest, ":");
	*out = (struct inherit){ source, dest ?: source, .is_pattern = strchr(source, '*') };
	for (const char *key; (key = strsep(&keys, ", "));)
		if (key[0])
			strings_add(pool, &out->keys, key);

	if (!inherit_is_anchored(source) || !inherit_is_anchored(out->dest))
		return refuse(err,
			      "write PATH[:DEST][#KEY,...], where each path begins with / or ~/");
	if ((dest && strchr(dest, '*')) || strchr(strchrnul(source, '*'), '/'))
		return refuse(err, "only the last part of PATH may have a *");
	return pool_check(pool, err);
}
