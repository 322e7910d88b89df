/* For a fuzzer whose subject works on files: a small tmpfs that only this process has. */
#pragma once

#define SCRATCH "/dev/shm"
#define SCRATCH_SKIPPED 77 /* Meson's status for that */

/* Makes it the root, so that no link or ".." in it leads out. The current folder stays, for
 * libFuzzer to save a finding in. */
void scratch_enter(void);

void scratch_leave(void);

/* While it is not the root. */
void scratch_empty(void);
