/* What kind of image a mapping record names, and how its addresses become offsets. */
#include "base/text.h"
#include "timeline/history.h"

#include <stdio.h>
#include <sys/mman.h>

#define KERNEL_NAME "[kernel.kallsyms]"

enum {
	RECORDED_MAP_HUGETLB = 0x40000
};

static bool is_guest(enum cpu_mode mode)
{
	return mode == MODE_GUEST_KERNEL || mode == MODE_GUEST_USER;
}

void image_finder_init(struct image_finder *finder, const struct recording *recording,
                       struct image_set *images)
{
	*finder =
	    (struct image_finder){.recording = recording, .images = images, .kernel_image = NO_ID};
	vec_each (binary, &recording->binaries) {
		if (is_guest(binary->mode))
			continue;
		uint32_t path = interner_add_string(&finder->listed_paths, binary->path);
		vec_resize(&finder->listed_binaries, finder->listed_paths.entries.count);
		finder->listed_binaries.items[path] = binary - recording->binaries.items;
	}
}

void image_finder_free(struct image_finder *finder)
{
	interner_free(&finder->listed_paths);
	vec_free(&finder->listed_binaries);
}

static struct build_id listed_build_id(const struct image_finder *finder, const char *path)
{
	uint32_t id = interner_find(&finder->listed_paths, path, strlen(path));
	if (id == NO_ID)
		return (struct build_id){0};
	return finder->recording->binaries.items[finder->listed_binaries.items[id]].build_id;
}

/* The table lists the kernel by the path of its vmlinux, if the recorder found one. */
static const struct listed_binary *listed_kernel(const struct recording *recording)
{
	vec_each (binary, &recording->binaries) {
		bool is_module = strstr(path_base_name(binary->path), ".ko") ||
		                 (binary->path[0] == '[' && !text_starts_with(binary->path, "[kernel."));
		bool is_path = binary->path[0] == '/' || strstr(binary->path, "vmlinux");
		if (binary->mode == MODE_KERNEL && !is_module && (is_path || binary->path[0] == '['))
			return binary;
	}
	return NULL;
}

static bool describe_kernel_code(const struct image_finder *finder, const struct mmap_record *mmap,
                                 struct image_identity *identity, struct mapping *mapping)
{
	size_t prefix = strlen(KERNEL_NAME) - 1;
	if (strncmp(mmap->path, KERNEL_NAME, prefix) == 0) {
		const struct listed_binary *listed = listed_kernel(finder->recording);
		const char *symbol = mmap->path + prefix + (mmap->path[prefix] != '\0');
		identity->kind = IMAGE_KERNEL;
		identity->name = listed ? listed->path : KERNEL_NAME;
		identity->reference_symbol = *symbol ? symbol : NULL;
		identity->load_address = mmap->page_offset;
		identity->size = mmap->size;
		mapping->bias = 0;
		/* With kptr_restrict, the recorder could not see where the kernel is. */
		if (!mmap->start && !mmap->size)
			mapping->end = UINT64_MAX;
		return true;
	}
	if (mmap->path[0] == '/' || mmap->path[0] == '[') {
		identity->kind = IMAGE_MODULE;
		identity->load_address = mapping->bias = mmap->start;
		identity->size = mmap->size;
		return true;
	}
	/* x86 entry trampolines are a second view of kernel text, whose address is the page offset. */
	mapping->image = finder->kernel_image;
	return finder->kernel_image != NO_ID;
}

static bool is_anonymous(const struct mmap_record *mmap)
{
	static const char *const prefixes[] = {"//anon", "/dev/zero", "/anon_hugepage", "[stack",
	                                       "/SYSV",  "[heap]",    "[anon:"};
	for (size_t i = 0; i < ARRAY_COUNT(prefixes); i++)
		if (mmap->path[1] == prefixes[i][1] && text_starts_with(mmap->path, prefixes[i]))
			return true;
	return mmap->flags & RECORDED_MAP_HUGETLB;
}

bool mapping_from_mmap(struct image_finder *finder, const struct mmap_record *mmap,
                       enum cpu_mode mode, uint64_t time, struct mapping *mapping)
{
	uint64_t end = mmap->start + mmap->size;
	*mapping = (struct mapping){.start = mmap->start,
	                            .end = end < mmap->start ? UINT64_MAX : end,
	                            .bias = mmap->start - mmap->page_offset,
	                            .page_offset = mmap->page_offset,
	                            .inode = mmap->inode,
	                            .inode_generation = mmap->inode_generation,
	                            .image = NO_ID,
	                            .prot = mmap->prot,
	                            .flags = mmap->flags,
	                            .major = mmap->major,
	                            .minor = mmap->minor};
	struct image_identity identity = {
	    .name = mmap->path, .build_id = mmap->build_id, .pid = mmap->pid};
	char jit_map[32];
	if (is_guest(mode))
		return false;
	if (mode == MODE_KERNEL) {
		if (!describe_kernel_code(finder, mmap, &identity, mapping))
			return false;
	} else if (mmap->path[0] && is_anonymous(mmap)) {
		snprintf(jit_map, sizeof jit_map, "/tmp/perf-%d.map", mmap->pid);
		identity.kind = mmap->prot & PROT_EXEC ? IMAGE_JIT : IMAGE_MEMORY;
		mapping->is_jit = identity.kind == IMAGE_JIT;
		identity.name = identity.kind == IMAGE_JIT ? jit_map : mmap->path;
		mapping->bias = 0;
	} else if (text_equal(mmap->path, "[vdso]")) {
		identity.kind = IMAGE_VDSO;
		identity.is_32_bit = mmap->start <= UINT32_MAX;
		mapping->bias = mmap->start;
		if (identity.is_32_bit && !identity.build_id.size)
			identity.build_id = listed_build_id(finder, "[vdso32]");
	} else {
		identity.inode = mmap->inode;
		identity.inode_generation = mmap->inode_generation;
		identity.mapped_at = time;
		if (mmap->prot & PROT_EXEC) {
			identity.code_offset = mmap->page_offset;
			identity.code_size = mmap->size;
		}
	}
	if (mapping->end <= mapping->start)
		return false;
	if (mapping->image != NO_ID)
		return true;
	const struct arch *arch = finder->recording->arch;
	bool other_vdso = identity.is_32_bit && arch && arch->word_size == 8;
	if (!identity.build_id.size && !other_vdso)
		identity.build_id = listed_build_id(finder, identity.name);
	mapping->image = image_set_add(finder->images, &identity);
	if (identity.kind == IMAGE_KERNEL)
		finder->kernel_image = mapping->image;
	return true;
}

struct mapping mapping_from_ksymbol(struct image_finder *finder,
                                    const struct ksymbol_record *ksymbol)
{
	struct image_identity identity = {.kind = IMAGE_KSYMBOL,
	                                  .name = ksymbol->name,
	                                  .load_address = ksymbol->address,
	                                  .size = ksymbol->size};
	return (struct mapping){.start = ksymbol->address,
	                        .end = ksymbol->address + ksymbol->size,
	                        .bias = ksymbol->address,
	                        .image = image_set_add(finder->images, &identity),
	                        .prot = PROT_EXEC};
}
