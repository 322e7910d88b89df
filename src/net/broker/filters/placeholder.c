/*
 * Reports a placeholder that goes out as it is, since the host's complaint would not explain it. It
 * is not refused: an agent that has listed its variables sends them to its model.
 */
#include "net/broker/broker.h"
#include "net/broker/filter.h"
#include "net/wire/swap.h"

/* A placeholder is known by its end, which is random, and which no encoding of a URL changes. */
#define MARK_BYTES 24

struct state {
	char seam[2 * MARK_BYTES]; /* the end of the last piece, and the start of this one */
	size_t seam_size;
	bool has_warned;
};

static const char *mark_of(const struct secret *secret)
{
	return secret->placeholder + excess(strlen(secret->placeholder), MARK_BYTES);
}

static void warn(struct transaction *transaction, const struct secret *secret, const char *place)
{
	const struct route *route = transaction->route;
	const char *why =
		"a host could store or repeat a secret there. Send it in a header such as Authorization";
	if (!secrets_apply(&transaction->broker->secrets, secret, &route->target))
		why = "that secret is for another host";
	else if (!route->is_verified)
		why = "a secret goes only over HTTPS";
	transaction_warn(transaction,
			 refusal_new(REASON_PLACEHOLDER,
				     "its %s has the placeholder of $%s, which was not swapped: %s",
				     place, secret->variable, why));
}

static bool has_in_fields(const struct fields *fields, const struct secret *secret)
{
	for (size_t i = 0; i < fields->count; i++)
		if (swap_finds(fields->items[i].value, mark_of(secret)))
			return true;
	return false;
}

static enum verdict on_request(struct transaction *transaction, void *state)
{
	(void)state;
	const struct secrets *secrets = &transaction->broker->secrets;
	for (const struct secret *at = secrets->items; at < secrets->items + secrets->count; at++)
		if (strstr(transaction->target, mark_of(at)))
			warn(transaction, at, "URL");
		else if (has_in_fields(&transaction->request.fields, at))
			warn(transaction, at, "head");
	return VERDICT_PASS;
}

static enum verdict on_request_body(struct transaction *transaction, void *context,
				    struct cursor piece, bool is_last)
{
	(void)is_last;
	struct state *state = context;
	size_t start = min_u64(piece.left, MARK_BYTES);
	memcpy(state->seam + state->seam_size, piece.at, start);
	struct cursor seam = cursor_over(state->seam, state->seam_size + start);

	const struct secrets *secrets = &transaction->broker->secrets;
	for (size_t i = 0; !state->has_warned && i < secrets->count; i++) {
		const char *mark = mark_of(&secrets->items[i]);
		state->has_warned = memmem(seam.at, seam.left, mark, strlen(mark)) ||
				    memmem(piece.at, piece.left, mark, strlen(mark));
		if (state->has_warned)
			warn(transaction, &secrets->items[i], "body");
	}

	struct cursor last = piece.left > start ? piece : seam;
	state->seam_size = min_u64(last.left, MARK_BYTES);
	memmove(state->seam, last.at + last.left - state->seam_size, state->seam_size);
	return VERDICT_PASS;
}

const struct filter PLACEHOLDER_FILTER = { sizeof(struct state), on_request, on_request_body };
