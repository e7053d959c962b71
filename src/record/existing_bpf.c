/* The BPF programs and trampolines that were loaded before the recording. */
#include "base/file.h"
#include "base/key_table.h"
#include "record/existing.h"

#include <errno.h>
#include <linux/bpf.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <sys/syscall.h>

enum {
	MOST_FUNCTIONS = 256 /* of one program: the kernel's limit */
};

static int bpf(enum bpf_cmd command, union bpf_attr *attr)
{
	return syscall(SYS_bpf, command, attr, sizeof *attr);
}

static void add_sizes(uint32_t program, struct key_table *sizes)
{
	union bpf_attr attr;
	memset(&attr, 0, sizeof attr);
	attr.prog_id = program;
	AUTO(close_fd) int fd = bpf(BPF_PROG_GET_FD_BY_ID, &attr);
	uint64_t addresses[MOST_FUNCTIONS] = {0};
	uint32_t lengths[MOST_FUNCTIONS] = {0};
	struct bpf_prog_info info = {.nr_jited_ksyms = MOST_FUNCTIONS,
	                             .nr_jited_func_lens = MOST_FUNCTIONS,
	                             .jited_ksyms = (uintptr_t)addresses,
	                             .jited_func_lens = (uintptr_t)lengths};
	attr.info.bpf_fd = fd;
	attr.info.info_len = sizeof info;
	attr.info.info = (uintptr_t)&info;
	if (fd < 0 || bpf(BPF_OBJ_GET_INFO_BY_FD, &attr) != 0)
		return;
	for (size_t i = 0; i < MIN(info.nr_jited_ksyms, MOST_FUNCTIONS); i++)
		*key_table_at(sizes, &addresses[i]) = lengths[i];
}

/* The size of each function by its address. False if it is certain that there are none. */
static bool find_sizes(struct key_table *sizes)
{
	union bpf_attr attr;
	memset(&attr, 0, sizeof attr);
	for (; bpf(BPF_PROG_GET_NEXT_ID, &attr) == 0; attr.start_id = attr.next_id)
		add_sizes(attr.next_id, sizes);
	return attr.start_id || errno != ENOENT;
}

typedef VEC(struct ksymbol_record) ksymbol_vec;

/* Their lines in kallsyms read "ADDRESS t NAME\t[bpf]". */
static void find_symbols(struct host *host, ksymbol_vec *symbols)
{
	FILE *file = fopen("/proc/kallsyms", "re");
	if (!file)
		return;
	AUTO_FREE char *line = NULL;
	for (size_t capacity = 0; getline(&line, &capacity, file) > 0;) {
		const char *end = strstr(line, "\t[bpf]"), *name = end ? strrchr(line, ' ') : NULL;
		if (name && name < end)
			vec_push(symbols, (struct ksymbol_record){
			                      .address = number_or(line, 16, 0),
			                      .type = PERF_RECORD_KSYMBOL_TYPE_BPF,
			                      .name = arena_copy(&host->arena, name + 1, end - name - 1)});
	}
	fclose(file);
}

static int compare_addresses(const void *left, const void *right)
{
	const struct ksymbol_record *a = left, *b = right;
	return COMPARE(a->address, b->address);
}

void existing_add_bpf(const struct existing *existing)
{
	AUTO(key_table_free) struct key_table sizes = KEY_TABLE(1, 1);
	AUTO_VEC ksymbol_vec symbols = {0};
	if (find_sizes(&sizes))
		find_symbols(existing->host, &symbols);
	vec_sort(&symbols, compare_addresses);
	uint64_t page_size = sysconf(_SC_PAGESIZE);
	vec_each (symbol, &symbols) {
		symbol->size = *key_table_at(&sizes, &symbol->address);
		/* Trampolines have no size, nor has anything without root. The page holds only BPF code. */
		if (!symbol->size) {
			uint64_t next = symbol == vec_last(&symbols) ? UINT64_MAX : symbol[1].address;
			symbol->size = MIN(next, align_up(symbol->address + 1, page_size)) - symbol->address;
		}
		encode_record(existing->out, existing->attr, RECORD_KSYMBOL, MODE_KERNEL,
		              &(struct decoded_record){.ksymbol = *symbol});
	}
}
