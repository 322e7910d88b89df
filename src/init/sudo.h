/*
 * What --sudo puts in a sandbox. Root lives in a second user namespace within the sandbox's own.
 * The command's user owns that, and so may enter it; it owns no mount, network or other namespace.
 */
#pragma once

#define SUDO_PROGRAM "hutch-sudo"
#define SUDO_FOLDER "/run/hutch/bin" /* first on PATH */
#define SUDO_PATH SUDO_FOLDER "/sudo"
#define SUDO_NAMESPACE_PATH "/run/hutch/root-namespace"

/* It is there if root needs rootfs/sudo/copy_up.h. */
#define SUDO_COPY_UP_PATH "/run/hutch/copy-up"

struct error;
struct identity;

/* For init, once it is in the sandbox's root and has its limits. Takes no heap. */
int sudo_create_namespace(const struct identity *identity, struct error *err);
