/*
 * Preloaded before fake_pmu, this refuses what the kernel's drivers refuse on the machine of
 * mock_sysfs.py that $FAKE_MACHINE names.
 *
 *   FAKE_USER=1     the process is unprivileged, at perf_event_paranoid 2
 *   FAKE_USER=3     it is refused everything, as at Debian's level 3
 *   FAKE_PROC=DIR   the files of this folder stand for those of /proc
 *   FAKE_LOG=FILE   gets "TYPE CONFIG LEADER'S-CONFIG" of each accepted hardware event
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

enum {
	FD_LIMIT = 4096,
	SPE = 4008,
	ATOM = 4010,
	IBS = 4011,
	VECTOR_LENGTH = 46,
};

/* NOLINTNEXTLINE(cppcoreguidelines-avoid-non-const-global-variables): libc gives no context */
static struct perf_event_attr opened[FD_LIMIT];

static bool is_set(const char *name, const char *value)
{
	const char *text = getenv(name);
	return text && strcmp(text, value) == 0;
}

static bool is(const char *machine)
{
	return is_set("FAKE_MACHINE", machine);
}

static bool is_denied(const struct perf_event_attr *attr)
{
	bool has_privileged_branches =
	    attr->sample_type & PERF_SAMPLE_BRANCH_STACK &&
	    (attr->branch_sample_type & 7 ? attr->branch_sample_type & 6 : !attr->exclude_hv);
	return is_set("FAKE_USER", "3") ||
	       (is_set("FAKE_USER", "1") &&
	        (!attr->exclude_kernel || attr->sample_type & PERF_SAMPLE_PHYS_ADDR ||
	         has_privileged_branches || (attr->type == SPE && attr->config & 2)));
}

static int check_intel(const struct perf_event_attr *attr, const struct perf_event_attr *leader)
{
	if (attr->type == ATOM || attr->config >> 32 == ATOM)
		return is("no-e-cores") ? ENOENT : 0;
	if (attr->type != PERF_TYPE_RAW)
		return 0;
	if ((attr->config & 0xf8ff) == 0x8000)
		return leader->config != 0x400 || attr->sample_period || leader->sample_period ? EINVAL : 0;
	return attr->config == 0x1cd && attr->sample_type & PERF_SAMPLE_DATA_SRC &&
	               leader->config != 0x8203
	           ? ENODATA
	           : 0;
}

static int check_amd(const struct perf_event_attr *attr)
{
	if (attr->precise_ip > 2)
		return EOPNOTSUPP;
	if (attr->type != IBS && !attr->precise_ip)
		return 0;
	if (attr->type != IBS && attr->config != (attr->type == PERF_TYPE_RAW ? 0x76 : 0))
		return ENOENT;
	bool filters = attr->exclude_kernel || attr->exclude_user || attr->exclude_hv;
	uint64_t latency = attr->config1 & 0xfff;
	return attr->exclude_host || attr->exclude_guest || (filters && !(attr->config2 & 1)) ||
	               (latency && (latency < 128 || latency > 2048))
	           ? EINVAL
	           : 0;
}

static int check(const struct perf_event_attr *attr, const struct perf_event_attr *leader)
{
	if (is_denied(attr))
		return EACCES;
	if (attr->type == PERF_TYPE_SOFTWARE)
		return (attr->sample_regs_user | attr->sample_regs_intr) >> VECTOR_LENGTH ? EOPNOTSUPP : 0;
	if (is("amd") || is("zen5"))
		return check_amd(attr);
	if (is("big-little"))
		return attr->type < PERF_TYPE_RAW && attr->config >> 32 ? ENOENT : 0;
	return is("no-e-cores") || is("sapphire") ? check_intel(attr, leader) : 0;
}

static long open_event(struct perf_event_attr attr, const long *words)
{
	int group = (int)words[3];
	const struct perf_event_attr *leader = group >= 0 && group < FD_LIMIT ? &opened[group] : &attr;
	int refusal = check(&attr, leader);
	if (refusal) {
		errno = refusal;
		return -1;
	}
	const char *path = attr.type == PERF_TYPE_SOFTWARE ? NULL : getenv("FAKE_LOG");
	FILE *log = path ? fopen(path, "ae") : NULL;
	if (log) {
		fprintf(log, "%u %llx %llx\n", attr.type, attr.config, leader->config);
		fclose(log);
	}
	/* The real kernel knows only its own registers. */
	if (is("arm")) {
		attr.sample_regs_user = attr.sample_regs_user != 0;
		attr.sample_regs_intr = attr.sample_regs_intr != 0;
	}
	long fd = REAL(syscall)(SYS_perf_event_open, &attr, words[1], words[2], words[3], words[4]);
	if (fd >= 0 && fd < FD_LIMIT)
		opened[fd] = attr;
	return fd;
}

long syscall(long number, ...)
{
	long words[6];
	va_list list;
	va_start(list, number);
	for (int i = 0; i < 6; i++)
		words[i] = va_arg(list, long);
	va_end(list);
	if (number == SYS_perf_event_open) /* NOLINTNEXTLINE(*-int-to-ptr) */
		return open_event(*(const struct perf_event_attr *)words[0], words);
	return REAL(syscall)(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}

int open64(const char *path, int flags, ...)
{
	va_list list;
	va_start(list, flags);
	int mode = va_arg(list, int);
	va_end(list);
	char other[4096];
	const char *folder = getenv("FAKE_PROC");
	if (folder && strncmp(path, "/proc/", 6) == 0) {
		snprintf(other, sizeof other, "%s/%s", folder, path + 6);
		path = access(other, F_OK) == 0 ? other : path;
	}
	return REAL(open64)(path, flags, mode);
}

int uname(struct utsname *system)
{
	int result = REAL(uname)(system);
	if (is("arm"))
		strcpy(system->machine, "aarch64");
	return result;
}

/* The Arm machine has SVE. */
unsigned long getauxval(unsigned long type)
{
	return is("arm") && type == AT_HWCAP ? 1 << 22 : REAL(getauxval)(type);
}
