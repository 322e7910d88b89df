/*
 * An overlay can't copy up a file whose owner has no id in the sandbox, as the host's root has
 * none. But it lets another file take its name. So before a call that would change one of the
 * host's files in /usr, a copy of root's is put in its place.
 */
#pragma once

/*
 * For a process in the sandbox, with root's rights over files. `path` has no link but for its last
 * part. Whatever needs no copy is left alone. On failure, the call that follows tells its own.
 */
void copy_up_unmapped(const char *path);
