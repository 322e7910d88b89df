/*
 * The DNS stub. Addresses are made up; see names.h. Only SRV and TXT records are looked up outside,
 * and only under names that the user wrote out, so that the command chooses no part of a query.
 */
#pragma once

#include "net/broker/broker.h"

/* Answers some of the queries that wait on a UDP socket. */
void queries_serve(struct broker *broker, int fd);

/* Answers those whose lookups have ended. */
void queries_resume(struct broker *broker);
