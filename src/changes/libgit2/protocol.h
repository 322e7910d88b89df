/*
 * hutch-libgit2 is the only program that links libgit2, and it confines itself before it reads any
 * input. hutch-review sends it one request at a time, over a stream socket.
 */
#pragma once

#include "base/util.h"

#define LIBGIT2_PROGRAM "hutch-libgit2"

/* It works on what it is sent, and can open no file. */
#define LIBGIT2_TEXT_TASK "--text"

/* It reads the host's objects folder, and the layer's if that follows as a second argument. */
#define LIBGIT2_OBJECTS_TASK "--objects"

#define LIBGIT2_INPUTS_MAX 3
#define LIBGIT2_OBJECT_BYTES_MAX (64 * MIB)
#define LIBGIT2_REPLY_BYTES_MAX (512 * MIB)

enum libgit2_operation {
	LIBGIT2_DIFF,        /* old, new: the hunks of a unified diff */
	LIBGIT2_DIFF_BINARY, /* old, new: a "GIT binary patch" */
	LIBGIT2_MERGE,       /* base, ours, theirs: the merge, with a result of 1 if it is clean */
	LIBGIT2_READ,        /* id: the object, with its type as the result; or a result of 0 */
	LIBGIT2_HOST_HAS,    /* id: a result of 1 if the host's folder has it */
};

/* The inputs follow. */
struct libgit2_request {
	uint64_t operation, sizes[LIBGIT2_INPUTS_MAX];
};

/* The output follows. If libgit2 fails, the program exits with no reply. */
struct libgit2_reply {
	uint64_t result, size;
};
