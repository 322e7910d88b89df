/*
 * Builds seccomp filters. BPF jumps only forward, so a program is written from its end: each
 * function adds code before what is there, and returns a label for that. The last label is where
 * the program starts. Nothing here takes the heap.
 */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>

#include "base/util.h"

#define BPF_LENGTH_MAX 256 /* keeps every jump within reach */

/* From Linux 5.19: a signal does not interrupt a call that the listener has taken up. */
#define BPF_WAIT_KILLABLE (1U << 5)

struct bpf {
	struct sock_filter steps[BPF_LENGTH_MAX]; /* the last `size` of them are in use */
	unsigned size;
	bool is_full;
};

unsigned bpf_return(struct bpf *program, uint32_t action);

/* Compares the value that was loaded. `test` is BPF_JEQ, BPF_JGE or BPF_JSET. */
unsigned bpf_jump(struct bpf *program, unsigned test, uint32_t value, unsigned yes, unsigned no);

/* Each of these three runs into the code that was added just before it. */
unsigned bpf_load(struct bpf *program, size_t offset);           /* in struct seccomp_data */
unsigned bpf_load_argument(struct bpf *program, unsigned index); /* its lower half */
unsigned bpf_mask(struct bpf *program, uint32_t bits);

unsigned bpf_if_any_bit(struct bpf *program, unsigned argument, uint32_t bits, unsigned yes,
			unsigned no);
unsigned bpf_if_one_of(struct bpf *program, unsigned argument, const uint32_t *values, size_t count,
		       unsigned yes, unsigned no);

struct sock_fprog bpf_finish(struct bpf *program);

/* Puts a filter in force. Returns 0, a listener if `flags` ask for one, or a negative errno. */
int bpf_install(struct sock_fprog filter, unsigned flags);
