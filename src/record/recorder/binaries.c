#include "record/recorder/binaries.h"

#include "arch/registers.h"
#include "base/sort.h"
#include "image/elf/elf_file.h"
#include "image/search/mapped_inode.h"
#include "record/events/sampling.h"
#include "record/recorder/build_id_cache.h"
#include "record/target.h"

#include <errno.h>
#include <inttypes.h>
#include <link.h>
#include <sys/auxv.h>

enum {
	PAGE_BITS = 12, /* no mapping is finer */
	MOST_ANCESTORS = 64,
	MOST_HELD = 30000, /* a process may have 65,530 mappings; the rest are found again by path */
	KALLSYMS_LIMIT = 256 << 20,
};

void binaries_init(struct binary_set *set, struct host *host, const char *cache_folder,
                   enum binary_choice choice)
{
	*set = (struct binary_set){.host = host,
	                           .cache_folder = cache_folder,
	                           .choice = choice,
	                           .jit_files.host = host,
	                           .arch = host_arch(),
	                           .mappings = KEY_TABLE(4, 0),
	                           .parents = KEY_TABLE(1, 1),
	                           .sampled = KEY_TABLE(2, 0)};
}

void binaries_free(struct binary_set *set)
{
	vec_each (binary, &set->binaries)
		file_unmap(&binary->held);
	vec_free(&set->binaries);
	interner_free(&set->identities);
	key_table_free(&set->mappings);
	key_table_free(&set->parents);
	key_table_free(&set->sampled);
	jit_files_free(&set->jit_files);
}

/* Every process of this one's word size has the same. */
static struct bytes own_vdso(void)
{
	const ElfW(Ehdr) *header = (const void *)getauxval(AT_SYSINFO_EHDR); /* NOLINT(*-int-to-ptr) */
	if (!header)
		return (struct bytes){0};
	return (struct bytes){(const uint8_t *)header,
	                      header->e_shoff + (size_t)header->e_shnum * header->e_shentsize};
}

static struct build_id take_build_id(struct error *error, struct elf_file *const *file)
{
	struct build_id id = error ? (struct build_id){0} : (*file)->build_id;
	if (!error)
		elf_close(*file);
	error_free(error);
	return id;
}

static struct build_id build_id_of_vdso(void)
{
	struct bytes vdso = own_vdso();
	if (!vdso.size)
		return (struct build_id){0};
	struct elf_file *file;
	struct bytes copy = {memcpy(xmalloc(vdso.size), vdso.data, vdso.size), vdso.size};
	return take_build_id(elf_open_memory("[vdso]", copy, &file), &file);
}

static struct build_id build_id_of_fd(int fd)
{
	struct mapped_file mapping;
	struct elf_file *file;
	return take_build_id(file_map_fd(fd, "", &mapping) ?: elf_open_mapped("", mapping, &file),
	                     &file);
}

/* Frees the path. Without a build id, the inode must match the mapping's at least so well. */
static bool try_file(struct binary_set *set, struct binary *binary, char *path,
                     const struct mmap_record *mapping, enum inode_match least)
{
	AUTO(close_fd) int fd = -1;
	error_free(file_open_regular(path, &fd, NULL));
	free(path);
	if (fd < 0 || (!binary->build_id.size &&
	               mapped_inode_match(fd, mapping->inode, mapping->inode_generation) < least))
		return false;
	struct build_id found = build_id_of_fd(fd);
	if (binary->build_id.size && !build_id_equal(&binary->build_id, &found))
		return false;
	binary->build_id = found;
	binary->is_found = true;
	if (found.size && set->cache_folder && set->held_count++ < MOST_HELD)
		error_free(file_map_fd(fd, binary->path, &binary->held));
	return true;
}

static int32_t parent_of(const struct binary_set *set, int32_t pid)
{
	uint32_t row = key_table_find(&set->parents, &(uint64_t){(uint32_t)pid});
	return row == NO_ID ? 0 : *key_table_values(&set->parents, row);
}

/* A process that has ended has no root any more, but an ancestor's is likely the same. */
static void find_file(struct binary_set *set, struct binary *binary,
                      const struct mmap_record *mapping)
{
	const enum inode_match same = INODE_SAME_NUMBER;
	int32_t pid = mapping->pid;
	for (unsigned depth = 0; pid && depth < MOST_ANCESTORS; depth++, pid = parent_of(set, pid))
		if (try_file(set, binary,
		             xasprintf("/proc/%d/root%s", process_folder(set->host, pid), binary->path),
		             mapping, same))
			return;
	pid = process_folder(set->host, mapping->pid);
	if (try_file(set, binary, xstrdup(binary->path), mapping, same) ||
	    try_file(set, binary, xasprintf("/proc/%d/exe", pid), mapping, same) ||
	    try_file(set, binary,
	             xasprintf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, mapping->start,
	                       mapping->start + mapping->size),
	             mapping, INODE_UNKNOWN))
		return;
	/* Overlay file systems show other inode numbers than mappings do. */
	try_file(set, binary, xasprintf("/proc/%d/root%s", pid, binary->path), mapping, INODE_UNKNOWN);
}

static uint32_t intern_binary(struct binary_set *set, const struct mmap_record *mapping)
{
	AUTO(strbuf_free) struct strbuf key = {0};
	strbuf_printf(&key, "%s%c%s %x:%x %" PRIx64 " %" PRIx64, mapping->path, 0,
	              build_id_format(&mapping->build_id).text, mapping->major, mapping->minor,
	              mapping->inode, mapping->inode_generation);
	uint32_t id = interner_add(&set->identities, key.data, key.size);
	if (id == set->binaries.count)
		vec_push(&set->binaries, (struct binary){.path = interner_string(&set->identities, id),
		                                         .build_id = mapping->build_id,
		                                         .is_kernel = mapping->pid == KERNEL_PID});
	return id;
}

struct build_id binaries_note_mapping(struct binary_set *set, const struct mmap_record *mapping)
{
	if (mapping->pid != KERNEL_PID)
		jit_files_note_mapping(&set->jit_files, mapping, parent_of(set, mapping->pid));
	bool is_file = mapping->path[0] == '/' && mapping->path[1] != '/';
	bool is_own_vdso =
	    text_equal(mapping->path, "[vdso]") && (mapping->start > UINT32_MAX) == (sizeof(long) == 8);
	if (!is_file && !is_own_vdso && mapping->pid != KERNEL_PID)
		return (struct build_id){0};
	uint32_t id = intern_binary(set, mapping);
	struct binary *binary = &set->binaries.items[id];
	key_table_add(&set->mappings, (uint64_t[]){(uint32_t)mapping->pid, mapping->start,
	                                           mapping->start + mapping->size, id});
	if (is_own_vdso && !binary->build_id.size)
		binary->build_id = build_id_of_vdso();
	else if (is_file && !binary->is_kernel && !binary->is_found && !binary->is_cached &&
	         (set->cache_folder || !binary->build_id.size))
		find_file(set, binary, mapping);
	return binary->build_id;
}

void binaries_note_fork(struct binary_set *set, const struct task_record *task)
{
	if (task->pid != task->parent_pid)
		*key_table_at(&set->parents, &(uint64_t){(uint32_t)task->pid}) = task->parent_pid;
	jit_files_note_fork(&set->jit_files, task);
}

static inline void note_address(struct binary_set *set, int32_t pid, uint64_t address)
{
	uint64_t key[] = {(uint32_t)pid, address >> PAGE_BITS};
	uint64_t hash = hash_step(key[0] << 40, key[1]), *slot = &set->recent[hash % RECENT_PAGES];
	if (LIKELY(*slot == hash))
		return;
	*slot = hash;
	key_table_add(&set->sampled, key);
}

void binaries_note_sample(struct binary_set *set, const struct sample *sample)
{
	int32_t owner = sample->mode == MODE_KERNEL ? KERNEL_PID : sample->pid;
	uint64_t user_pc;
	note_address(set, owner, sample->ip);
	for (uint32_t i = 0; i < sample->chain_count; i++) {
		uint64_t address = sample->chain[i];
		if (address >= CONTEXT_LOWEST)
			owner = address == CONTEXT_KERNEL ? KERNEL_PID : sample->pid;
		else
			note_address(set, owner, address);
	}
	for (uint32_t i = 0; i < sample->branch_count; i++) {
		uint64_t ends[] = {sample->branches[i].from, sample->branches[i].to};
		for (size_t end = 0; end < ARRAY_COUNT(ends); end++)
			note_address(set, ends[end] >> 63 ? KERNEL_PID : sample->pid, ends[end]);
	}
	const struct arch *arch = set->arch;
	if (arch && sample_register(&sample->user_registers, arch->registers->perf_pc, &user_pc))
		note_address(set, sample->pid, user_pc);
}

void binaries_forget_processes(struct binary_set *set)
{
	struct key_table kept = KEY_TABLE(4, 0);
	for (uint32_t row = 0; row < set->mappings.count; row++)
		if ((int32_t)*key_table_key(&set->mappings, row) == KERNEL_PID)
			key_table_add(&kept, key_table_key(&set->mappings, row));
	key_table_free(&set->mappings);
	key_table_free(&set->parents);
	key_table_free(&set->sampled);
	set->mappings = kept;
	set->parents = KEY_TABLE(1, 1);
	set->sampled = KEY_TABLE(2, 0);
	memset(set->recent, 0, sizeof set->recent);
	vec_each (binary, &set->binaries)
		binary->is_needed = false;
}

/* Says whether the page is in a mapping of the process. `by_pid` holds all mappings' rows. */
static bool mark_in_process(struct binary_set *set, const struct sort_pair *by_pid, uint64_t pid,
                            uint64_t page)
{
	bool found = false;
	bool marks_all = set->choice == BINARIES_OF_SAMPLED_PROCESSES && (int32_t)pid != KERNEL_PID;
	for (size_t end = count_at_most(by_pid, set->mappings.count, sizeof *by_pid, pid);
	     end && by_pid[end - 1].key == pid; end--) {
		const uint64_t *row = key_table_key(&set->mappings, by_pid[end - 1].value);
		bool inside = page >= row[1] >> PAGE_BITS && page <= (row[2] - 1) >> PAGE_BITS;
		set->binaries.items[row[3]].is_needed |= inside || marks_all;
		found |= inside;
	}
	return found;
}

static void mark_needed(struct binary_set *set)
{
	AUTO_FREE struct sort_pair *by_pid = NEW_ARRAY(struct sort_pair, set->mappings.count);
	for (uint32_t row = 0; row < set->mappings.count; row++)
		by_pid[row] = (struct sort_pair){*key_table_key(&set->mappings, row), row};
	sort_pairs(by_pid, set->mappings.count);
	for (uint32_t row = 0; row < set->sampled.count; row++) {
		const uint64_t *key = key_table_key(&set->sampled, row);
		uint32_t pid = key[0];
		for (unsigned depth = 0;
		     pid && depth < MOST_ANCESTORS && !mark_in_process(set, by_pid, pid, key[1]); depth++)
			pid = parent_of(set, pid);
	}
}

static struct error *cache_kallsyms(const struct cache_entry *entry)
{
	AUTO_FREE char *path = cache_entry_path(entry);
	if (access(path, F_OK) == 0)
		return NULL;
	AUTO(strbuf_free) struct strbuf text = {0};
	TRY(file_read("/proc/kallsyms", KALLSYMS_LIMIT, &text));
	return cache_add_bytes(entry, (struct bytes){(const uint8_t *)text.data, text.size});
}

/* Copies the file at the path if it is still the one, as a file system may share its blocks. */
static struct error *cache_file(const struct binary *binary, const struct cache_entry *entry)
{
	AUTO(close_fd) int fd = -1;
	error_free(file_open_regular(binary->path, &fd, NULL));
	struct build_id now = build_id_of_fd(fd);
	if (build_id_equal(&now, &binary->build_id))
		return cache_add_file(entry, fd);
	/* A module's file is optional, since kallsyms has its symbols. */
	if (!binary->held.bytes.size)
		return binary->is_kernel ? NULL : error_new("it was gone before it could be opened");
	if (cache_has(entry, binary->held.status.st_size))
		return NULL;
	/* To read a mapping of a file that has shrunk raises SIGBUS, but to write it only fails. */
	close_fd(&fd);
	TRY(file_open_temporary(&fd));
	struct error *error =
	    write_all(fd, "a temporary file", binary->held.bytes.data, binary->held.bytes.size);
	if (error && error->errnum != EFAULT)
		return error;
	now = error ? (struct build_id){0} : build_id_of_fd(fd);
	error_free(error);
	if (!build_id_equal(&now, &binary->build_id))
		return error_new("it was overwritten during the recording");
	return cache_add_file(entry, fd);
}

static struct error *cache_binary(const struct binary_set *set, struct binary *binary)
{
	struct cache_entry entry = {set->cache_folder, binary->path, "elf", binary->build_id};
	if (text_equal(binary->path, KERNEL_NAME)) {
		entry.file = "kallsyms";
		return set->kernel_is_hidden ? NULL : cache_kallsyms(&entry);
	}
	if (text_equal(binary->path, "[vdso]")) {
		entry.file = "vdso";
		return cache_add_bytes(&entry, own_vdso());
	}
	AUTO_FREE char *cached = cache_entry_path(&entry);
	if (!binary->held.bytes.size && access(cached, F_OK) == 0)
		return NULL;
	return cache_file(binary, &entry);
}

static void list_binary(const struct binary *binary, struct writer *writer)
{
	writer_list_binary(
	    writer, &(struct listed_binary){.path = binary->path,
	                                    .build_id = binary->build_id,
	                                    .pid = KERNEL_PID,
	                                    .mode = binary->is_kernel ? MODE_KERNEL : MODE_USER});
}

/* The table goes by name, so it cannot hold a path that has had two contents. */
static bool is_listable(const struct binary_set *set, const struct binary *binary)
{
	vec_each (other, &set->binaries) {
		if (other == binary || !text_equal(other->path, binary->path))
			continue;
		bool same = build_id_equal(&other->build_id, &binary->build_id);
		if (other->is_needed && (!same || other < binary))
			return false;
	}
	return true;
}

void binaries_store(struct binary_set *set, struct writer *writer)
{
	mark_needed(set);
	vec_each (binary, &set->binaries)
		binary->is_needed |= set->choice == BINARIES_ALL;
	vec_each (binary, &set->binaries) {
		if (!binary->is_needed || !binary->build_id.size)
			continue;
		if (is_listable(set, binary))
			list_binary(binary, writer);
		if (!set->cache_folder || binary->is_cached)
			continue;
		runtime_say_error(set->host->runtime, SEVERITY_WARNING,
		                  error_wrap(cache_binary(set, binary),
		                             "%s is not in the build-id cache (-N does without)",
		                             binary->path));
		binary->is_cached = true;
		file_unmap(&binary->held);
	}
}

void binaries_list_kernel(const struct binary_set *set, struct writer *writer)
{
	vec_each (binary, &set->binaries)
		if (binary->is_kernel && binary->build_id.size)
			list_binary(binary, writer);
}
