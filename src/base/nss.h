/*
 * Asks the name services that /etc/nsswitch.conf lists, such as LDAP. A static program can't load
 * their plug-ins, so a program of the system's does.
 */
#pragma once

#include "base/text.h"

#define NSS_TIMEOUT_MS 10000

/* Whether `database`, such as "passwd", has a source besides its file in /etc. */
bool nss_has_service(const char *database);

/* Adds what the program at argv[0] prints. Returns false, and may add nothing, if it fails. */
bool nss_ask(const char *const *argv, struct text *answer);
