#include "record/existing.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>

enum {
	MOST_LISTINGS = 100 /* of a process whose threads end before their mappings are read */
};

static void add_thread(const struct existing *existing, struct thread_id thread, int parent)
{
	int pid = thread.pid, tid = thread.tid;
	char path[64], name[64];
	snprintf(path, sizeof path, "/proc/%d/task/%d/comm", thread.proc_pid, thread.proc_tid);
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
	mapping->path = *at && !text_starts_with(at, "[anon:") ? at : "//anon";
	if (text_starts_with(at, "/anon_hugepage")) {
		mapping->path = "//anon";
		mapping->flags |= MAP_HUGETLB;
	}
	return strlen(mapping->path) < PATH_MAX;
}

/* False if the thread ended before they were read. */
static bool add_mappings(const struct existing *existing, struct thread_id thread)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/task/%d/maps", thread.proc_pid, thread.proc_tid);
	FILE *maps = fopen(path, "re");
	if (!maps)
		return errno != ENOENT && errno != ESRCH;
	/* All at once, because opening the binaries may take longer than the thread lives. */
	AUTO_FREE char *text = NULL;
	bool is_whole = getdelim(&text, &(size_t){0}, 0, maps) > 0 && !ferror(maps);
	fclose(maps);
	for (char *rest = is_whole ? text : NULL, *line; (line = strsep(&rest, "\n"));) {
		struct decoded_record record = {.mmap = {.pid = thread.pid, .tid = thread.pid}};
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
	return is_whole;
}

static void add_process(const struct existing *existing, struct thread_id process)
{
	struct host *host = existing->host;
	process.tid = process.pid;
	process.proc_tid = process.proc_pid;
	const char *status = thread_text(host, process, "status");
	add_thread(existing, process,
	           process_of_folder(host, number_or(host_field(host, status, "PPid"), 10, 0)));
	AUTO_VEC thread_vec threads = {0};
	threads_list(host, process, &threads);
	vec_each (thread, &threads)
		if (thread->tid != process.pid)
			add_thread(existing, *thread, process.pid);
	/* A thread that has ended shows no mappings, and the first may end before the others. */
	for (unsigned round = 0; existing->mappings && round < MOST_LISTINGS; round++) {
		vec_each (thread, &threads)
			if (add_mappings(existing, *thread))
				return;
		if (threads.count < 2)
			return;
		threads.count = 0;
		threads_list(host, process, &threads);
	}
}

void existing_add_tasks(const struct existing *existing, const struct target *target)
{
	if (target->is_command) {
		int pid = target->threads.items->pid;
		encode_record(existing->out, existing->attr, RECORD_COMM, 0,
		              &(struct decoded_record){.comm = {pid, pid, "hotlens-exec"}});
		return;
	}
	AUTO_VEC thread_vec everything = {0};
	if (target_is_cpus(target))
		processes_list(existing->host, &everything);
	AUTO(key_table_free) struct key_table described = KEY_TABLE(1, 0);
	vec_each (thread, target_is_cpus(target) ? &everything : &target->threads) {
		size_t count = described.count;
		if (key_table_add(&described, &(uint64_t){thread->pid}) == count)
			add_process(existing, *thread);
	}
}
