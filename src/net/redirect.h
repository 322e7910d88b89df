/*
 * Leads every TCP connection that would leave the sandbox to one listening socket inside it, which
 * the broker holds. The namespace still has only a loopback, so a fault here can't open a way out.
 */
#pragma once

#include "base/error.h"
#include "net/rules/rule.h"

/* The sandbox's own addresses. The first is in a range that is set aside for benchmarks. */
#define REDIRECT_SELF_V4 UINT32_C(0xc6120001)
#define REDIRECT_SELF_V4_TEXT "198.18.0.1"
#define REDIRECT_SELF_V6 ((struct address){ { 0xfd, 0x68, 0x75, 0x74, 0x63, 0x68, [15] = 1 } })

/*
 * Names get addresses in one of two blocks, by their index. The first is public, since programs
 * that guard against SSRF refuse any other, but its owner serves nothing there. The second stands
 * in where a rule is about the real address.
 */
#define REDIRECT_NAMES_V4 UINT32_C(0x1d680000)       /* 29.104.0.0/16 */
#define REDIRECT_SPARE_NAMES_V4 UINT32_C(0xc6130000) /* 198.19.0.0/16 */
#define REDIRECT_NAMES_MAX 0x10000

/* The name in --allow rule N has this index plus N, so /etc/hosts can spare clients a lookup. */
#define REDIRECT_FIRST_RULE 0x8001

/* The command has no right to bind it, even when the broker is gone. */
#define REDIRECT_PORT 1

/* The certificates that the command should trust. */
#define REDIRECT_BUNDLE_PATH "/run/hutch/ca-bundle.pem"

/* Gives the loopback one of those addresses. Like the next, it takes no heap. */
int redirect_add_self(const struct address *self, struct error *err);

/* Routes the family of `self` to it. Other packets than TCP's then fail with EPERM. */
int redirect_to(const struct address *self, struct error *err);

/*
 * From now on, a SYN that would be led to the broker is dropped, and a copy goes to the socket that
 * redirect_open_log() returns. It passes when it is sent again from one of redirect_open_raw().
 * These take no heap either, and return a negative errno if the kernel lacks something.
 */
int redirect_hold(const struct address *self);
int redirect_open_log(void);
int redirect_open_raw(const struct address *self);

/* Lets each SYN pass again. */
int redirect_stop_holding(const struct address *self);

bool redirect_is_self(const struct address *address);

/* The address of the name with that index, under these --allow rules. */
struct address redirect_name_address(const struct rules *allow, uint32_t index);
