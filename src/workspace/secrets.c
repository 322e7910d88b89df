#include "workspace/secrets.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* A file that begins with `start`, after blanks and comments, and has `mark` and `other_mark`. */
static const struct {
	const char *start, *mark, *other_mark, *what;
} FORMS[] = {
	{ "-----BEGIN ", "PRIVATE KEY", "-----", "private key" },
	{ "---- BEGIN SSH2", "PRIVATE KEY", "", "private key" },
	{ "Bag Attributes", "PRIVATE KEY-----", "", "private key" },
	{ "subject=", "PRIVATE KEY-----", "", "private key" },
	{ "Key Attributes", "PRIVATE KEY-----", "", "private key" },
	{ "Certificate:", "PRIVATE KEY-----", "", "private key" },
	{ "Private-Key:", "", "", "private key" },
	{ "RSA Private-Key:", "", "", "private key" },
	{ "PuTTY-User-Key-File-", "", "", "private key" },
	{ "AGE-SECRET-KEY-1", "", "", "private key" },
	{ "[Interface]", "PrivateKey", "", "private key" },
	{ "{", "\"-----BEGIN ", "PRIVATE KEY-----", "credentials" },
	{ "{", "\"private_key\"", "\"service_account\"", "credentials" },
	{ "{", "\"refresh_token\"", "\"client_secret\"", "credentials" },
	{ "{", "\"client_secret\"", "\"token_uri\"", "credentials" },
	{ "{", "\"clientSecret\"", "\"tenantId\"", "credentials" },
	{ "{", "\"appId\"", "\"password\"", "credentials" },
	{ "{", "\"SecretAccessKey\"", "\"AccessKeyId\"", "credentials" },
	{ "[", "\naws_secret_access_key", "", "credentials" },
	{ "aws_", "aws_secret_access_key", "", "credentials" },
	{ "Access key ID,", "Secret access key", "", "credentials" },
	{ "User name,", "Secret access key", "", "credentials" },
	{ "apiVersion:", "client-key-data:", "", "credentials" },
	{ "kind: Config", "client-key-data:", "", "credentials" },
	{ "kind: Config", "\nclusters:", " token:", "credentials" },
	{ "apiVersion:", "\nclusters:", " token:", "credentials" },
};

const char *secrets_recognize(const char *text)
{
	text = after_prefix(text, BYTE_ORDER_MARK) ?: text;
	while (*(text += strspn(text, " \t\r\n")) == '#' || after_prefix(text, "---\n") ||
	       after_prefix(text, "---\r"))
		text += strcspn(text, "\n");
	for (size_t i = 0; i < COUNT_OF(FORMS); i++)
		if (FORMS[i].start[0] == text[0] && after_prefix(text, FORMS[i].start) &&
		    strstr(text, FORMS[i].mark) && strstr(text, FORMS[i].other_mark))
			return FORMS[i].what;
	return NULL;
}
