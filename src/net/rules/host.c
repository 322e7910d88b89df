#include "net/rules/host.h"

#include <ctype.h>
#include <stdio.h>

static bool is_number(const char *label)
{
	const char *digits = after_prefix(label, "0x");
	if (digits)
		return digits[strspn(digits, "0123456789abcdef")] == '\0';
	return label[strspn(label, "0123456789")] == '\0';
}

bool host_parse(const char *text, size_t size, struct host *host)
{
	struct address address;
	if (address_parse(text, size, &address)) {
		*host = host_from_address(&address);
		return true;
	}

	*host = (struct host){ 0 };
	size -= size > 0 && text[size - 1] == '.';
	if (size > HOST_NAME_BYTES_MAX)
		return false;
	size_t label_at = 0;
	for (size_t i = 0; i < size; i++) {
		unsigned char byte = (unsigned char)text[i];
		if (byte == '.' && i > label_at)
			label_at = i + 1;
		else if (!(isalnum(byte) || byte == '-' || byte == '_') ||
			 i - label_at >= HOST_LABEL_BYTES_MAX)
			return false;
		host->name[i] = (char)tolower(byte);
	}
	return !is_number(host->name + label_at);
}

struct host host_from_address(const struct address *address)
{
	struct host host = { .is_address = true, .address = *address };
	snprintf(host.name, sizeof(host.name), "%s", address_format(address).text);
	return host;
}

bool host_is_localhost(const struct host *host)
{
	return same(host->name, "localhost") || ends_with(host->name, ".localhost");
}

bool port_parse(const char *text, size_t size, uint16_t *port)
{
	uint32_t number = 0;
	for (size_t i = 0; i < size; i++) {
		if (!isdigit((unsigned char)text[i]) || number > UINT16_MAX)
			return false;
		number = number * 10 + (uint32_t)(text[i] - '0');
	}
	*port = (uint16_t)number;
	return number > 0 && number <= UINT16_MAX;
}

bool target_parse(const char *text, size_t size, struct target *target)
{
	target->port = 0;
	if (host_parse(text, size, &target->host))
		return true;
	const char *colon = memrchr(text, ':', size);
	size_t host_size = colon ? (size_t)(colon - text) : 0;
	return colon && (text[0] == '[' || !memchr(text, ':', host_size)) &&
	       host_parse(text, host_size, &target->host) &&
	       port_parse(colon + 1, size - host_size - 1, &target->port);
}

struct target_text target_format(const struct target *target)
{
	struct target_text out;
	const char *name = target->host.name;
	int size = snprintf(out.text, sizeof(out.text), strchr(name, ':') ? "[%s]" : "%s", name);
	if (target->port > 0)
		snprintf(out.text + size, sizeof(out.text) - (size_t)size, ":%u", target->port);
	return out;
}

struct target_text target_as_rule(const struct target *target)
{
	return target_format(
		&(struct target){ target->host, port_is_web(target->port) ? 0 : target->port });
}
