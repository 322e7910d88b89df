/* Finds the mutations in a GraphQL request. */
#pragma once

#include "base/cursor.h"
#include "base/pool.h"

#define GRAPHQL_BYTES_MAX MIB

/*
 * Adds the name of each mutation that a JSON body may run. Returns NULL, or what keeps us from
 * being sure of them.
 */
const char *graphql_find_mutations(struct pool *pool, struct cursor body, struct strings *names);
