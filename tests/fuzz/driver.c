/* Runs a fuzzer on its seeds, and on the same pseudo-random changes to them each time. */
#include "base/dir.h"
#include "fuzz.h"

#define EDITS_MAX 6
#define INPUT_MAX 2048

__attribute__((weak)) int fuzz_rounds_per_seed = 20000;

static size_t below(uint64_t *state, size_t bound)
{
	*state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
	return bound > 0 ? (size_t)(*state >> 33) % bound : 0;
}

static size_t edit(uint64_t *state, uint8_t *bytes, size_t size)
{
	static const char SYNTAX[] = "\\\"'\n\r\t #;=[].:/@-09";
	size_t at = below(state, size + 1), span = below(state, min_u64(size - at, 8) + 1);
	size_t kind = below(state, 5);
	if (kind == 0)
		return at;
	if (kind == 1) {
		memmove(bytes + at, bytes + at + span, size - at - span);
		return size - span;
	}

	/* The rest insert: a copy of what follows, any byte, or one that means something. */
	span = kind == 2 ? span : 1;
	if (size + span > INPUT_MAX)
		return size;
	memmove(bytes + at + span, bytes + at, size - at);
	if (kind > 2)
		bytes[at] = kind == 3 ? (uint8_t)below(state, 256)
				      : (uint8_t)SYNTAX[below(state, sizeof(SYNTAX))];
	return size + span;
}

static void try_changes(const struct text *seed)
{
	uint64_t state = seed->size;
	for (int round = 0; round < fuzz_rounds_per_seed; round++) {
		uint8_t bytes[INPUT_MAX];
		size_t size = seed->size;
		memcpy(bytes, text_string(seed), size);
		for (size_t edits = round > 0 ? 1 + below(&state, EDITS_MAX) : 0; edits > 0;
		     edits--)
			size = edit(&state, bytes, size);

		/* An exact copy, so that a sanitizer sees a read past the end. */
		uint8_t *input = malloc(max_u64(size, 1));
		REQUIRE(input);
		LLVMFuzzerTestOneInput(memcpy(input, bytes, size), size);
		free(input);
	}
}

int main(int argc, char **argv)
{
	REQUIRE(argc == 2);
	AUTO_CLOSE int folder_fd = open_trusted(AT_FDCWD, argv[1], O_PATH);
	AUTO_DIR struct dir seeds;
	dir_open(&seeds, folder_fd, ".");
	int count = 0;
	for (const char *name; (name = dir_next(&seeds)); count++) {
		AUTO_TEXT struct text seed = { 0 };
		REQUIRE(read_exact(seeds.fd, name, INPUT_MAX, &seed) == 0);
		try_changes(&seed);
	}
	REQUIRE(count > 0);
	return 0;
}
