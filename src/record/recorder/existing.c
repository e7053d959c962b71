/* Makes records for the BPF programs, kernel code, threads, mappings and cgroups that already
 * exist. */
#include "record/recorder/existing.h"

#include "base/file.h"
#include "base/key_table.h"
#include "image/elf/elf_file.h"
#include "record/events/sampling.h"
#include "record/recorder/build_id_cache.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <limits.h>
#include <linux/bpf.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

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

static void existing_add_bpf(const struct existing *existing)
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

struct text_bounds {
	const char *symbol; /* at the start */
	uint64_t start, end;
};

/* The kernel prints kallsyms slowly, so no more of it is read than is needed. */
static struct text_bounds read_bounds(const char *path, bool with_end)
{
	struct text_bounds bounds = {0};
	FILE *file = fopen(path, "re");
	if (!file)
		return bounds;
	AUTO_FREE char *line = NULL;
	for (size_t capacity = 0, since_start = 0; getline(&line, &capacity, file) > 0;) {
		const char *name = strrchr(line, ' ');
		if (!name)
			continue;
		bool is_best = text_equal(name, " _text\n");
		if (is_best || (!bounds.symbol && text_equal(name, " _stext\n")))
			bounds =
			    (struct text_bounds){is_best ? "_text" : "_stext", strtoull(line, NULL, 16), 0};
		else if (text_equal(name, " _etext\n"))
			bounds.end = strtoull(line, NULL, 16);
		/* _text may be listed a few lines after _stext. */
		since_start += bounds.symbol != NULL;
		if (bounds.end || (!with_end && since_start > 16))
			break;
	}
	fclose(file);
	return bounds;
}

/* On x86 this is the size of the text exactly. Only root sees it. */
static uint64_t size_in_iomem(struct host *host)
{
	const struct arch *arch = host_arch();
	if (!arch || !arch->iomem_has_kernel_text)
		return 0;
	const char *text = host_text(host, "/proc/iomem");
	const char *at = text ? strstr(text, " : Kernel code") : NULL;
	if (!at)
		return 0;
	while (at > text && at[-1] != '\n')
		at--;
	char *dash;
	uint64_t first = strtoull(at, &dash, 16), last = strtoull(dash + 1, NULL, 16);
	return last > first ? last - first + 1 : 0;
}

static uint64_t text_size(const struct existing *existing, const struct build_id *id)
{
	uint64_t size = size_in_iomem(existing->host);
	if (size)
		return size;
	struct cache_entry entry = {existing->binaries->cache_folder, KERNEL_NAME, "kallsyms", *id};
	struct text_bounds bounds = {0};
	if (entry.folder && id->size) {
		AUTO_FREE char *cached = cache_entry_path(&entry);
		bounds = read_bounds(cached, true);
	}
	if (!bounds.end)
		bounds = read_bounds("/proc/kallsyms", true);
	return bounds.end > bounds.start ? bounds.end - bounds.start : 0;
}

/* modules.dep has a line "PATH.ko[.xz]: ..." for each. A file's name may have - for _. */
static const char *module_path(struct host *host, const char *folder, const string_vec *lines,
                               const char *name)
{
	size_t length = strlen(name);
	vec_each (line, lines) {
		size_t path_size = strcspn(*line, ":"), same = 0;
		const char *base = memrchr(*line, '/', path_size);
		base = base ? base + 1 : *line;
		while (same < length && (base[same] == '-' ? '_' : base[same]) == name[same])
			same++;
		if (same == length && text_starts_with(base + length, ".ko"))
			return arena_printf(&host->arena, "%s/%.*s", folder, (int)path_size, *line);
	}
	return arena_printf(&host->arena, "[%s]", name);
}

typedef VEC(struct decoded_record) record_vec;

/* A line of /proc/modules reads "NAME SIZE USERS DEPENDANTS STATE 0xADDRESS". */
static void find_modules(struct host *host, record_vec *found)
{
	const char *modules = host_text(host, "/proc/modules");
	struct utsname system;
	if (!modules || uname(&system) != 0)
		return;
	const char *folder = arena_printf(&host->arena, "/lib/modules/%s", system.release);
	const char *files = host_text(host, "%s/modules.dep", folder);
	AUTO_VEC string_vec lines = {0};
	AUTO_VEC string_vec file_lines = {0};
	text_split(modules, "\n", &host->arena, &lines);
	text_split(files ? files : "", "\n", &host->arena, &file_lines);
	vec_each (line, &lines) {
		AUTO_VEC string_vec words = {0};
		text_split(*line, " ", &host->arena, &words);
		if (words.count < 6 || !number_or(words.items[5], 16, 0))
			continue;
		const char *name = words.items[0];
		struct decoded_record record = {
		    .mmap = {
		        .pid = KERNEL_PID,
		        .start = number_or(words.items[5], 16, 0),
		        .size = number_or(words.items[1], 10, 0),
		        .path = module_path(host, folder, &file_lines, name),
		        .build_id = elf_read_notes_build_id(arena_printf(
		            &host->arena, "%s/module/%s/notes/.note.gnu.build-id", host->sysfs, name))}};
		vec_push(found, record);
	}
}

static int compare_starts(const void *left, const void *right)
{
	const struct decoded_record *a = left, *b = right;
	return COMPARE(a->mmap.start, b->mmap.start);
}

/* An unfinished recording has no table of build ids, so they go into these records too. */
static void add_mapping(const struct existing *existing, const struct decoded_record *record)
{
	bool has_id = existing->build_ids && record->mmap.build_id.size;
	encode_record(existing->out, existing->attr, has_id ? RECORD_MMAP2 : RECORD_MMAP,
	              MODE_KERNEL | (has_id ? MISC_MMAP_BUILD_ID : 0), record);
}

static void add_modules(const struct existing *existing)
{
	AUTO_VEC record_vec modules = {0};
	find_modules(existing->host, &modules);
	vec_sort(&modules, compare_starts);
	vec_each (module, &modules) {
		/* The size counts the data too, which since Linux 6.4 lies elsewhere. */
		if (module != vec_last(&modules))
			module->mmap.size = MIN(module->mmap.size, module[1].mmap.start - module->mmap.start);
		binaries_note_mapping(existing->binaries, &module->mmap);
		add_mapping(existing, module);
	}
}

void existing_add_kernel(const struct existing *existing, bool is_sampled)
{
	struct host *host = existing->host;
	struct text_bounds bounds = read_bounds("/proc/kallsyms", false);
	struct decoded_record record = {
	    .mmap = {.pid = KERNEL_PID,
	             .start = bounds.start,
	             .page_offset = bounds.start,
	             .build_id = elf_read_notes_build_id("/sys/kernel/notes")}};
	if (bounds.start)
		record.mmap.size = text_size(existing, &record.mmap.build_id);
	struct mmap_record whole = record.mmap;
	whole.path = KERNEL_NAME;
	whole.size = UINT64_MAX - whole.start;
	binaries_note_mapping(existing->binaries, &whole);
	existing->binaries->kernel_is_hidden = !bounds.start;
	record.mmap.path =
	    arena_printf(&host->arena, KERNEL_NAME "%s", bounds.symbol ? bounds.symbol : "_text");
	add_mapping(existing, &record);
	if (!is_sampled)
		return;
	add_modules(existing);
	if (bounds.start && existing->bpf)
		existing_add_bpf(existing);
	if (!bounds.start)
		runtime_say(
		    host->runtime, SEVERITY_WARNING,
		    "the kernel hides its addresses from this user, so its samples get no names; run "
		    "as root, or 'sysctl kernel.kptr_restrict=0 kernel.perf_event_paranoid=1'");
}

enum {
	MOST_LISTINGS = 100 /* of a process whose threads end before their mappings are read */
};

static void add_namespaces(const struct existing *existing, struct thread_id thread)
{
	/* In the order of the kernel's records. */
	static const char *const kinds[] = {"net", "uts", "ipc", "pid", "user", "mnt", "cgroup"};
	struct encoder *out = existing->out;
	size_t begin = encode_record_begin(out, RECORD_NAMESPACES, 0);
	encode_u32(out, thread.pid);
	encode_u32(out, thread.tid);
	encode_u64(out, ARRAY_COUNT(kinds));
	for (size_t i = 0; i < ARRAY_COUNT(kinds); i++) {
		AUTO_FREE char *path =
		    xasprintf("/proc/%d/task/%d/ns/%s", thread.proc_pid, thread.proc_tid, kinds[i]);
		struct stat status;
		bool is_known = stat(path, &status) == 0;
		ENCODE_WORDS(out, is_known ? status.st_dev : 0, is_known ? status.st_ino : 0);
	}
	encode_trailer(out, begin, existing->attr, &(struct record_trailer){0});
	encode_record_end(out, begin);
}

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
	if (existing->namespaces)
		add_namespaces(existing, thread);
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

/* Returns false if the thread ended before they were read. */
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
		if (existing->namespaces)
			add_namespaces(existing, *target->threads.items);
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

/* The id that samples give a cgroup is the file handle of its folder. */
static bool find_cgroup_id(const char *path, uint64_t *id)
{
	AUTO_FREE struct file_handle *handle = xmalloc(sizeof *handle + sizeof *id);
	handle->handle_bytes = sizeof *id;
	if (name_to_handle_at(AT_FDCWD, path, handle, &(int){0}, 0) != 0)
		return false;
	memcpy(id, handle->f_handle, sizeof *id);
	return true;
}

void existing_add_cgroups(const struct existing *existing)
{
	const char *root = cgroup_root(existing->host);
	FTS *tree = root ? fts_open((char *[]){(char *)root, NULL},
	                            FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT, NULL)
	                 : NULL;
	if (!tree) {
		runtime_say(existing->host->runtime, SEVERITY_WARNING,
		            "no cgroup file system is mounted, so the present cgroups get no names");
		return;
	}
	for (const FTSENT *entry; (entry = fts_read(tree));) {
		struct decoded_record record = {
		    .cgroup.path = entry->fts_level ? entry->fts_path + strlen(root) : "/"};
		if (entry->fts_info == FTS_D && find_cgroup_id(entry->fts_path, &record.cgroup.id))
			encode_record(existing->out, existing->attr, RECORD_CGROUP, 0, &record);
	}
	fts_close(tree);
}
