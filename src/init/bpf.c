#include "init/bpf.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

static unsigned add(struct bpf *program, struct sock_filter step)
{
	program->is_full |= program->size == BPF_LENGTH_MAX;
	if (!program->is_full)
		program->steps[BPF_LENGTH_MAX - ++program->size] = step;
	return program->size;
}

unsigned bpf_return(struct bpf *program, uint32_t action)
{
	return add(program, (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, action));
}

unsigned bpf_jump(struct bpf *program, unsigned test, uint32_t value, unsigned yes, unsigned no)
{
	return add(program, (struct sock_filter)BPF_JUMP(BPF_JMP | test | BPF_K, value,
							 program->size - yes, program->size - no));
}

unsigned bpf_load(struct bpf *program, size_t offset)
{
	return add(program, (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset));
}

/* The kernel ignores the upper half of each argument tested, and both targets are little-endian. */
unsigned bpf_load_argument(struct bpf *program, unsigned index)
{
	return bpf_load(program, offsetof(struct seccomp_data, args) + index * sizeof(uint64_t));
}

unsigned bpf_mask(struct bpf *program, uint32_t bits)
{
	return add(program, (struct sock_filter)BPF_STMT(BPF_ALU | BPF_AND | BPF_K, bits));
}

unsigned bpf_if_any_bit(struct bpf *program, unsigned argument, uint32_t bits, unsigned yes,
			unsigned no)
{
	bpf_jump(program, BPF_JSET, bits, yes, no);
	return bpf_load_argument(program, argument);
}

unsigned bpf_if_one_of(struct bpf *program, unsigned argument, const uint32_t *values, size_t count,
		       unsigned yes, unsigned no)
{
	for (size_t i = 0; i < count; i++)
		no = bpf_jump(program, BPF_JEQ, values[i], yes, no);
	return bpf_load_argument(program, argument);
}

/* The kernel refuses an empty filter, so one that did not fit is never put in force. */
struct sock_fprog bpf_finish(struct bpf *program)
{
	return (struct sock_fprog){ program->is_full ? 0 : (unsigned short)program->size,
				    program->steps + BPF_LENGTH_MAX - program->size };
}

int bpf_install(struct sock_fprog filter, unsigned flags)
{
	int fd = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &filter);
	return fd < 0 ? -errno : fd;
}
