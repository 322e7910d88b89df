#include "net/broker/refusal.h"

#include <inttypes.h>
#include <stdio.h>

#include "net/rules/presets.h"

#define TLS_ALERT_ACCESS_DENIED 49
#define TLS_ALERT_DECODE_ERROR 50
#define TLS_ALERT_INTERNAL_ERROR 80
#define SSH_MESSAGE_DISCONNECT 1
#define SSH_HOST_NOT_ALLOWED 1
#define SSH_BLOCK_BYTES 8

/* What can stand between single quotes in a flag that the user may paste into a shell. */
#define PLAIN_PATH_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/-._~%@+=:,"

static const struct {
	const char *name;
	int status;
	const char *phrase;
} REASONS[] = {
	[REASON_NO_RULE] = { "no-rule", 403, "Forbidden" },
	[REASON_DENIED] = { "denied", 403, "Forbidden" },
	[REASON_CREDENTIAL] = { "credential", 403, "Forbidden" },
	[REASON_PUSH] = { "push", 403, "Forbidden" },
	[REASON_TOO_YOUNG] = { "too-young", 403, "Forbidden" },
	[REASON_ADDRESS] = { "address", 403, "Forbidden" },
	[REASON_MISMATCH] = { "mismatch", 403, "Forbidden" },
	[REASON_PROTOCOL] = { "protocol", 403, "Forbidden" },
	[REASON_DECLINED] = { "declined", 403, "Forbidden" },
	[REASON_UNANSWERED] = { "unanswered", 403, "Forbidden" },
	[REASON_MALFORMED] = { "malformed", 400, "Bad Request" },
	[REASON_OVERSIZED] = { "oversized", 431, "Request Header Fields Too Large" },
	[REASON_TOO_LONG] = { "too-long", 413, "Content Too Large" },
	[REASON_SLOW] = { "slow", 408, "Request Timeout" },
	[REASON_BUSY] = { "busy", 503, "Service Unavailable" },
	[REASON_SSH_AGENT] = { "ssh-agent" },
	[REASON_UNREACHABLE] = { "unreachable", 502, "Bad Gateway" },
	[REASON_UNTRUSTED] = { "untrusted", 502, "Bad Gateway" },
	[REASON_NO_SECRET] = { "no-secret", 401, "Unauthorized" },
	[REASON_PLACEHOLDER] = { "placeholder" },
	[REASON_NOT_RENEWED] = { "not-renewed" },
	[REASON_REJECTED] = { "rejected" },
	[REASON_LOGGED_IN] = { "logged-in" },
};

const char *reason_name(enum reason reason)
{
	return REASONS[reason].name;
}

int reason_status(enum reason reason)
{
	return REASONS[reason].status;
}

const char *reason_phrase(enum reason reason)
{
	return REASONS[reason].phrase;
}

struct refusal refusal_new(enum reason reason, const char *format, ...)
{
	struct refusal refusal = { .reason = reason };
	va_list args;
	va_start(args, format);
	vsnprintf(refusal.text, sizeof(refusal.text), format, args);
	va_end(args);
	return refusal;
}

static struct refusal refusal_for_denial(const struct rule *rule)
{
	const char *typed = rule->origin[0] == '@' ? rule->origin : rule->text;
	const char *quote = strpbrk(typed, " *[") ? "'" : "";
	return refusal_new(REASON_DENIED, "--deny %s%s%s forbids it", quote, typed, quote);
}

struct refusal refusal_for_connection(const struct target *target, struct decision decision)
{
	if (decision.ruling == RULING_DENIED)
		return refusal_for_denial(decision.rule);

	AUTO_POOL struct pool pool = { 0 };
	struct network_policy presets = { 0 };
	presets_expand_all(&pool, &presets.allow, &(struct error){ 0 });
	const struct rule *preset = decide_connection(&presets, target).rule;
	const char *quote = strchr(target->host.name, ':') ? "'" : "";
	return refusal_new(REASON_NO_RULE, "no rule allows it. To allow it: --allow %s%s%s%s%s",
			   quote, target_as_rule(target).text, quote, preset ? ", or --allow " : "",
			   preset ? preset->origin : "");
}

struct refusal refusal_for_request(const struct target *target, struct decision decision,
				   const char *method, const char *path)
{
	if (decision.ruling == RULING_DENIED)
		return refusal_for_denial(decision.rule);
	bool is_plain =
		!path[strspn(path, PLAIN_PATH_BYTES)] && strlen(path) <= REFUSAL_PATH_BYTES_MAX;
	return refusal_new(REASON_NO_RULE,
			   "no rule allows this request. To allow it: --allow '%s %s%s'", method,
			   target_as_rule(target).text, is_plain ? path : "/PATH");
}

struct refusal refusal_for_address(const struct address *address, struct decision decision)
{
	if (decision.ruling == RULING_DENIED)
		return refusal_for_denial(decision.rule);
	struct address_text text = address_format(address);
	return refusal_new(REASON_ADDRESS,
			   "it resolves to %s, a %s address. If you mean that: --allow %s/%d",
			   text.text, address_restriction(address), text.text,
			   address_is_v4(address) ? 32 : ADDRESS_BITS);
}

void refusal_describe(const struct refusal *refusal, const struct target *target, uint64_t times,
		      struct text *out)
{
	const char *verb = reason_is_failure(refusal->reason) ? "could not reach" : "blocked";
	if (reason_is_warning(refusal->reason))
		verb = refusal->method[0] ? "sent" : "sent a request to";
	text_printf(out, "%s %s%s%s", verb, refusal->method, refusal->method[0] ? " " : "",
		    target_format(target).text);
	text_put_printable(out, refusal->path);
	if (times > 1)
		text_printf(out, " (%" PRIu64 " times)", times);
	text_put(out, ": ");
	text_put_printable(out, refusal->text);
}

void refusal_write_body(const struct refusal *refusal, const struct target *target,
			struct text *out)
{
	text_put(out, "hutch: ");
	refusal_describe(refusal, target, 1, out);
	text_put(out, "\n");
}

static void write_http1(const struct refusal *refusal, const struct target *target,
			struct text *out)
{
	AUTO_TEXT struct text body = { 0 };
	refusal_write_body(refusal, target, &body);
	text_printf(out,
		    "HTTP/1.1 %d %s\r\nContent-Type: text/plain; charset=utf-8\r\n"
		    "Content-Length: %zu\r\nHutch-Refusal: %s\r\nConnection: close\r\n\r\n%s",
		    REASONS[refusal->reason].status, REASONS[refusal->reason].phrase, body.size,
		    reason_name(refusal->reason), text_string(&body));
}

static void write_tls_alert(enum reason reason, struct text *out)
{
	unsigned alert =
		reason_is_failure(reason) ? TLS_ALERT_INTERNAL_ERROR : TLS_ALERT_ACCESS_DENIED;
	text_add(out, "\x15\x03\x03\x00\x02\x02", 6);
	text_put_number(out, reason == REASON_MALFORMED ? TLS_ALERT_DECODE_ERROR : alert, 1);
}

/* ssh prints this message's text. */
static void write_ssh_disconnect(const struct text *words, struct text *out)
{
	size_t payload = 1 + 4 + 4 + words->size + 4;
	size_t padding =
		4 + (SSH_BLOCK_BYTES - (4 + 1 + payload + 4) % SSH_BLOCK_BYTES) % SSH_BLOCK_BYTES;
	text_put(out, "SSH-2.0-hutch\r\n");
	text_put_number(out, 1 + payload + padding, 4);
	text_put_number(out, padding, 1);
	text_put_number(out, SSH_MESSAGE_DISCONNECT, 1);
	text_put_number(out, SSH_HOST_NOT_ALLOWED, 4);
	text_put_number(out, words->size, 4);
	text_put(out, text_string(words));
	for (size_t i = 0; i < 4 + padding; i++)
		text_put_number(out, 0, 1);
}

void refusal_write(const struct refusal *refusal, const struct target *target,
		   enum application_protocol protocol, struct text *out)
{
	AUTO_TEXT struct text words = { 0 };
	text_put(&words, "hutch: ");
	refusal_describe(refusal, target, 1, &words);
	if (protocol == PROTOCOL_HTTP1 || protocol == PROTOCOL_AWAITED)
		write_http1(refusal, target, out);
	else if (protocol == PROTOCOL_TLS)
		write_tls_alert(refusal->reason, out);
	else if (protocol == PROTOCOL_SSH)
		write_ssh_disconnect(&words, out);
}
