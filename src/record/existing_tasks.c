#include "record/existing.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>

static void add_thread(const struct existing *existing, int pid, int tid, int parent)
{
	char path[64], name[64];
	snprintf(path, sizeof path, "/proc/%d/task/%d/comm", pid, tid);
	AUTO(close_fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t size = fd < 0 ? 0 : read(fd, name, sizeof name);
	if (size <= 0)
		return;
	/* perf has room for what the kernel's own records hold. */
	name[MIN(size - 1, 15)] = 0;
	struct decoded_record fork = {
	    .task = {.pid = pid, .tid = tid, .parent_pid = parent, .parent_tid = parent}};
	encode_record(existing->out, existing->attr, RECORD_FORK, MISC_FORK_EXEC, &fork);
	encode_record(existing->out, existing->attr, RECORD_COMM, 0,
	              &(struct decoded_record){.comm = {pid, tid, name}});
}

/* "START-END rwxp OFFSET MAJOR:MINOR INODE   PATH" */
static bool parse_mapping(char *line, struct mmap_record *mapping)
{
	char *at = line;
	mapping->start = strtoull(at, &at, 16);
	mapping->size = strtoull(at + (*at == '-'), &at, 16) - mapping->start;
	if (strnlen(at, 6) < 6)
		return false;
	mapping->prot = (at[1] == 'r' ? PROT_READ : 0) | (at[2] == 'w' ? PROT_WRITE : 0) |
	                (at[3] == 'x' ? PROT_EXEC : 0);
	mapping->flags = at[4] == 's' ? MAP_SHARED : MAP_PRIVATE;
	mapping->page_offset = strtoull(at + 5, &at, 16);
	mapping->major = strtoul(at, &at, 16);
	mapping->minor = strtoul(at + (*at == ':'), &at, 16);
	mapping->inode = strtoull(at, &at, 10);
	at += strspn(at, " ");
	at[strcspn(at, "\n")] = 0;
	mapping->path = *at && !text_starts_with(at, "[anon:") ? at : "//anon";
	if (text_starts_with(at, "/anon_hugepage")) {
		mapping->path = "//anon";
		mapping->flags |= MAP_HUGETLB;
	}
	return strlen(mapping->path) < PATH_MAX;
}

static void add_mappings(const struct existing *existing, int pid, int tid)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/task/%d/maps", pid, tid);
	FILE *maps = fopen(path, "re");
	if (!maps)
		return;
	AUTO_FREE char *line = NULL;
	for (size_t capacity = 0; getline(&line, &capacity, maps) > 0;) {
		struct decoded_record record = {.mmap = {.pid = pid, .tid = pid}};
		if (!parse_mapping(line, &record.mmap))
			continue;
		uint16_t misc = MODE_USER;
		if (record.mmap.prot & PROT_EXEC) {
			record.mmap.build_id = binaries_note_mapping(existing->binaries, &record.mmap);
			if (existing->build_ids && record.mmap.build_id.size && record.mmap.path[0] == '/')
				misc |= MISC_MMAP_BUILD_ID;
		} else if (existing->data_mappings && record.mmap.prot & PROT_READ) {
			misc |= MISC_MMAP_DATA;
		} else {
			continue;
		}
		encode_record(existing->out, existing->attr, RECORD_MMAP2, misc, &record);
	}
	fclose(maps);
}

static void add_process(const struct existing *existing, int pid)
{
	struct host *host = existing->host;
	const char *status = host_text(host, "/proc/%d/status", pid);
	add_thread(existing, pid, pid, number_or(host_field(host, status, "PPid"), 10, 0));
	/* A first thread that has ended before the others shows no mappings. */
	const char *state = host_field(host, status, "State");
	int living = pid;
	AUTO_VEC string_vec tasks = host_list(host, "/proc/%d/task", pid);
	vec_each (task, &tasks) {
		int tid = number_or(*task, 10, pid);
		if (tid != pid)
			add_thread(existing, pid, tid, pid);
		living = tid != pid && state && *state == 'Z' ? tid : living;
	}
	if (existing->mappings)
		add_mappings(existing, pid, living);
}

void existing_add_tasks(const struct existing *existing, const struct target *target)
{
	if (target->is_command) {
		int pid = target->threads.items->pid;
		encode_record(existing->out, existing->attr, RECORD_COMM, 0,
		              &(struct decoded_record){.comm = {pid, pid, "hotlens-exec"}});
		return;
	}
	vec_each (thread, &target->threads)
		if (thread == target->threads.items || thread->pid != thread[-1].pid)
			add_process(existing, thread->pid);
	if (!target_is_cpus(target))
		return;
	AUTO_VEC string_vec names = host_list(existing->host, "/proc");
	vec_each (name, &names)
		if (number_or(*name, 10, 0))
			add_process(existing, number_or(*name, 10, 0));
}
