/* SSH's strings, the agent protocol's messages (RFC 9987), and public keys as text. No I/O. */
#pragma once

#include "base/cursor.h"
#include "base/pool.h"

#define SSH_MESSAGE_BYTES_MAX (256 * KIB) /* as in OpenSSH's agent */
#define SSH_KEY_FILE_BYTES_MAX (64 * KIB)

/* Has a key and a commit or tag. The answer is SSH_AGENT_SUCCESS and an SSHSIG blob, or
 * SSH_AGENT_EXTENSION_FAILURE and the reason. */
#define SSH_SIGN_OBJECT "sign-git-object@hutch.invalid"

enum ssh_message_type {
	SSH_AGENT_FAILURE = 5,
	SSH_AGENT_SUCCESS = 6,
	SSH_AGENTC_REQUEST_IDENTITIES = 11,
	SSH_AGENT_IDENTITIES_ANSWER = 12,
	SSH_AGENTC_SIGN_REQUEST = 13,
	SSH_AGENT_SIGN_RESPONSE = 14,
	SSH_AGENTC_EXTENSION = 27,
	SSH_AGENT_EXTENSION_FAILURE = 28,
};

/* A message is framed as a string is. On failure, the cursor stays and the string is empty. */
bool ssh_take(struct cursor *cursor, struct cursor *string);

void ssh_put(struct text *out, struct cursor string);
void ssh_put_word(struct text *out, const char *word);

static inline struct cursor ssh_view(const struct text *text)
{
	return cursor_over(text_string(text), text->size);
}

static inline bool ssh_equal(struct cursor a, struct cursor b)
{
	return a.left == b.left && (a.left == 0 || memcmp(a.at, b.at, a.left) == 0);
}

static inline bool ssh_is(struct cursor string, const char *word)
{
	return ssh_equal(string, cursor_over(word, strlen(word)));
}

/* Finds the public key in a line of the form "TYPE BASE64 ...", or in a private key of OpenSSH's
 * format, which has it unencrypted. Nothing else of the text reaches `blob`. */
bool ssh_key_parse(const char *text, struct text *blob);

/* "TYPE BASE64", the form in which keys are kept and compared; or "" if it is no key. */
const char *ssh_key_format(struct pool *pool, struct cursor blob);
