/* Loads a BPF program, prints a line, and runs the program until standard input ends. */
#include <linux/bpf.h>
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
	LENGTH = 3000 /* its code fills several pages */
};

int main(void)
{
	struct bpf_insn code[LENGTH] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K, .imm = 1}};
	for (int i = 1; i < LENGTH - 1; i++)
		code[i] = (struct bpf_insn){.code = BPF_ALU64 | BPF_MUL | BPF_X};
	code[LENGTH - 1] = (struct bpf_insn){.code = BPF_JMP | BPF_EXIT};
	union bpf_attr attr;
	memset(&attr, 0, sizeof attr);
	attr.prog_type = BPF_PROG_TYPE_SOCKET_FILTER;
	attr.insn_cnt = LENGTH;
	attr.insns = (uintptr_t)code;
	attr.license = (uintptr_t)"MIT";
	memcpy(attr.prog_name, "squares", sizeof "squares");
	long fd = syscall(SYS_bpf, BPF_PROG_LOAD, &attr, sizeof attr);
	puts(fd < 0 ? "refused" : "loaded");
	fflush(stdout);
	char packet[64] = {0};
	while (fd >= 0 && !poll(&(struct pollfd){.events = POLLIN}, 1, 0)) {
		memset(&attr, 0, sizeof attr);
		attr.test.prog_fd = fd;
		attr.test.data_in = (uintptr_t)packet;
		attr.test.data_size_in = sizeof packet;
		attr.test.repeat = 1000;
		syscall(SYS_bpf, BPF_PROG_TEST_RUN, &attr, sizeof attr);
	}
	return 0;
}
