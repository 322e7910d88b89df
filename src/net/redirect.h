/*
 * Leads every TCP connection that would leave the sandbox to one listening socket inside it, which
 * the broker holds. The namespace still has only a loopback, so a fault here can't open a way out.
 */
#pragma once

#include "base/error.h"
#include "net/rules/address.h"

/* The sandbox's own addresses. The first is in a range that is set aside for benchmarks. */
#define REDIRECT_SELF_V4 UINT32_C(0xc6120001)
#define REDIRECT_SELF_V4_TEXT "198.18.0.1"
#define REDIRECT_SELF_V6 ((struct address){ { 0xfd, 0x68, 0x75, 0x74, 0x63, 0x68, [15] = 1 } })

/* The name in --allow rule N has this address plus N, so /etc/hosts can spare clients a lookup. */
#define REDIRECT_FIRST_RULE_V4 (REDIRECT_SELF_V4 + 0x18000)

/* The command has no right to bind it, even when the broker is gone. */
#define REDIRECT_PORT 1

/* The certificates that the command should trust. */
#define REDIRECT_BUNDLE_PATH "/run/hutch/ca-bundle.pem"

/* Gives the loopback one of those addresses. Like the next, it takes no heap. */
int redirect_add_self(const struct address *self, struct error *err);

/* Routes the family of `self` to it. Other packets than TCP's then fail with EPERM. */
int redirect_to(const struct address *self, struct error *err);

bool redirect_is_self(const struct address *address);
