#include "base/suggest.h"

#include <ctype.h>
#include <strings.h>

#include "base/util.h"

#define WORD_MAX 32

/* Edits that turn `a` into `b`; a swap of two neighbours counts as one. */
static size_t edit_distance(const char *a, size_t a_size, const char *b, size_t b_size)
{
	size_t cost[WORD_MAX + 1][WORD_MAX + 1];
	for (size_t i = 0; i <= a_size; i++) {
		for (size_t j = 0; j <= b_size; j++) {
			if (i == 0 || j == 0) {
				cost[i][j] = i + j;
				continue;
			}
			bool differs = tolower((unsigned char)a[i - 1]) != b[j - 1];
			size_t best = min_u64(cost[i - 1][j - 1] + differs,
					      min_u64(cost[i - 1][j], cost[i][j - 1]) + 1);
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				best = min_u64(best, cost[i - 2][j - 2] + 1);
			cost[i][j] = best;
		}
	}
	return cost[a_size][b_size];
}

void suggestion_offer(struct suggestion *suggestion, const char *known)
{
	size_t typed_size = strlen(suggestion->typed), known_size = strlen(known);
	if (typed_size == 0 || typed_size > WORD_MAX || known_size > WORD_MAX)
		return;

	size_t distance = edit_distance(suggestion->typed, typed_size, known, known_size);
	size_t shared = min_u64(typed_size, known_size);
	bool abbreviates = shared >= 3 && strncasecmp(suggestion->typed, known, shared) == 0;
	bool close = abbreviates || distance <= (known_size > 4 ? 2 : 1);
	if (close && (!suggestion->best || distance < suggestion->distance)) {
		suggestion->best = known;
		suggestion->distance = distance;
	}
}
