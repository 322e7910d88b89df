/*
 * hutch-ssh-sign: git's gpg.ssh.program inside. ssh-keygen would show the agent only a hash. This
 * hands over the commit or tag itself, for the broker to check. It has no rights of its own.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/base64.h"
#include "base/fd.h"
#include "init/agent_socket.h"
#include "net/ssh/wire.h"

#define OBJECT_BYTES_MAX (240 * KIB) /* the rest of a message is for the key */
#define LINE_BYTES 70

static int exchange(const struct text *request, struct text *answer)
{
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (fd < 0 || connect(fd, AGENT_SOCKET_ADDRESS, sizeof(struct sockaddr_un)) < 0)
		return -errno;
	AUTO_TEXT struct text frame = { 0 };
	ssh_put(&frame, ssh_view(request));
	int status =
		request->failed || frame.failed ? -ENOMEM : write_all(fd, frame.data, frame.size);
	shutdown(fd, SHUT_WR);
	return status ?: read_all(fd, SSH_MESSAGE_BYTES_MAX, answer);
}

static int save(const char *object_path, struct cursor signature, struct error *err)
{
	AUTO_TEXT struct text path = { 0 }, encoded = { 0 }, file = { 0 };
	base64_encode(signature.at, signature.left, &encoded);
	text_put(&file, "-----BEGIN SSH SIGNATURE-----\n");
	for (size_t at = 0; at < encoded.size; at += LINE_BYTES)
		text_printf(&file, "%.*s\n", LINE_BYTES, encoded.data + at);
	text_put(&file, "-----END SSH SIGNATURE-----\n");
	text_printf(&path, "%s.sig", object_path);
	if (path.failed || encoded.failed || file.failed)
		return fail(err, -ENOMEM, "write the signature");

	AUTO_CLOSE int fd = open(path.data, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
	int status = fd < 0 ? -errno : write_all(fd, file.data, file.size);
	return status < 0 ? fail(err, status, "write %s", path.data) : 0;
}

static int sign(const char *key_path, const char *object_path, struct error *err)
{
	AUTO_TEXT struct text file = { 0 }, key = { 0 }, object = { 0 }, request = { 0 },
			      answer = { 0 };
	if (ends_with(key_path, ".not-lent"))
		return refuse(
			err,
			"an includeIf in your git config chooses another signing key here than the one "
			"that was lent at the start. To sign with it, start hutch on this branch, or in this repository");
	if (read_trusted(key_path, SSH_KEY_FILE_BYTES_MAX, &file) < 0 ||
	    !ssh_key_parse(text_string(&file), &key))
		return refuse(err, "%s holds no ssh key", key_path);
	int status = read_trusted(object_path, OBJECT_BYTES_MAX, &object);
	if (status == -EFBIG)
		return refuse(err, "a commit or tag of more than %d KiB can't be signed",
			      (int)(OBJECT_BYTES_MAX / KIB));
	if (status < 0)
		return fail(err, status, "read %s", object_path);

	text_put_number(&request, SSH_AGENTC_EXTENSION, 1);
	ssh_put_word(&request, SSH_SIGN_OBJECT);
	ssh_put(&request, ssh_view(&key));
	ssh_put(&request, ssh_view(&object));
	status = exchange(&request, &answer);
	struct cursor rest = ssh_view(&answer), message, content;
	ssh_take(&rest, &message);
	int type = cursor_next(&message);
	if (status < 0 || !ssh_take(&message, &content))
		return fail(err, status ?: -EPIPE, "reach the ssh-agent");
	return type == SSH_AGENT_SUCCESS ? save(object_path, content, err)
					 : refuse(err, "%.*s", (int)content.left, content.at);
}

/* Git signs with: -Y sign -n git -f KEY [-U] FILE. Its other calls check signatures. */
int main(int argc, char **argv)
{
	static const char *const START[] = { "-Y", "sign", "-n", "git", "-f" };
	size_t count = (size_t)argc, matched = 0;
	while (matched < COUNT_OF(START) && matched + 1 < count &&
	       same(argv[matched + 1], START[matched]))
		matched++;

	struct error err;
	if (matched < COUNT_OF(START) || count < matched + 3) {
		argv[0] = "ssh-keygen";
		execvp(argv[0], argv);
		fail(&err, -errno, "run ssh-keygen");
	} else if (sign(argv[matched + 1], argv[count - 1], &err) == 0) {
		return EXIT_SUCCESS;
	}
	fprintf(stderr, "hutch: %s\n", err.text);
	return EXIT_FAILURE;
}
