/* The subcommands of `hutch image`. */
#pragma once

#include "rootfs/image/image_store.h"

struct call {
	struct pool pool;
	struct image_store image_store; /* its `fd` is negative if there has never been an image */
	struct strings names;
	const char *platform;
	bool is_json;
};

int commands_pull(struct call *call, struct error *err);
int commands_import(struct call *call, struct error *err);
int commands_ls(struct call *call, struct error *err);
int commands_rm(struct call *call, struct error *err);
