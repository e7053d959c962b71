/*
 * usage: floor RECORDING
 *
 * The least that a profiler must do, on one thread: visit every sample and hash its stack. That is
 * all of a sample past its fixed fields, or its address if it has no more. For plain files of this
 * host's byte order, which it trusts.
 */
#include "base/hash.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

enum {
	FIXED_FIELDS = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
	               PERF_SAMPLE_ADDR | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU |
	               PERF_SAMPLE_PERIOD,
};

struct file_header {
	uint64_t magic, size, attr_size, attrs_offset, attrs_size, data_offset, data_size;
};

int main(int argc, char **argv)
{
	struct stat status;
	int fd = argc == 2 ? open(argv[1], O_RDONLY) : -1;
	if (fd < 0 || fstat(fd, &status) != 0) {
		fputs("usage: floor RECORDING\n", stderr);
		return 1;
	}
	const uint8_t *file = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	if (file == MAP_FAILED) {
		perror(argv[1]);
		return 1;
	}
	const struct file_header *header = (const void *)file;
	uint64_t type = ((const struct perf_event_attr *)(file + header->attrs_offset))->sample_type;
	size_t stack_at = 8 + 8 * (size_t)__builtin_popcountll(type & FIXED_FIELDS);
	size_t address_at = type & PERF_SAMPLE_IDENTIFIER ? 16 : 8;
	uint64_t samples = 0, sum = 0;
	for (const uint8_t *at = file + header->data_offset, *end = at + header->data_size; at < end;) {
		const struct perf_event_header *record = (const void *)at;
		if (record->type == PERF_RECORD_SAMPLE) {
			samples++;
			sum += record->size > stack_at ? hash_bytes(at + stack_at, record->size - stack_at)
			                               : hash_bytes(at + address_at, 8);
		}
		at += record->size;
	}
	printf("%" PRIu64 " samples, %016" PRIx64 "\n", samples, sum);
	return 0;
}
