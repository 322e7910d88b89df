/*
 * What Nomad runs for each job. It waits for a task_spec and an archive on a FIFO, so that the
 * cluster stores neither. Paths start from the task's folder.
 */
#pragma once

#define TASK_FLAG "--as-nomad-task"
#define TASK_NAME "job"
#define TASK_FIFO "secrets/inbox"
#define TASK_READY "local/ready" /* exists while it waits */
#define TASK_RESULT "local/result"
#define TASK_CHANGES "local/changes"
#define TASK_WAIT_S 600

/* The FIFO gets this, with the sizes of the task_spec and of the archive, and then those two. */
#define TASK_HEADER "%016" PRIx64 "%016" PRIx64
#define TASK_SIZE_DIGITS 16

/* Returns 0 if there is a result, even one of an error. Otherwise Nomad tries again. */
int task_main(void);
