/* Picks the known word that a mistyped one most likely meant. */
#pragma once

#include <stddef.h>

struct suggestion {
	const char *typed;
	const char *best; /* NULL while no offer is close enough */
	size_t distance;
};

void suggestion_offer(struct suggestion *suggestion, const char *known);
