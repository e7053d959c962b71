/* Reads the call-frame rules that a runtime put in its jitdump. */
#include "image/internal.h"
#include "image/jit/jit_dump.h"
#include "image/unwind/frame_formats.h"

bool jit_rules_at(struct image *image, uint64_t address, struct frame_rules *rules)
{
	const struct jit_dump *dump = image->jit_dump;
	const struct jit_function *function = dump ? jit_dump_function_at(dump, address) : NULL;
	if (!function || !function->eh_frame.size)
		return false;
	const struct elf_file format = {.path = (char *)image->identity.name,
	                                .is_64_bit = image->arch->word_size == 8,
	                                .swap = dump->is_big_endian != HOST_IS_BIG_ENDIAN};
	/* The entries count their addresses as if they lay just after the code. */
	struct frame_section section = {.file = &format,
	                                .bytes = function->eh_frame,
	                                .address = function->compiled_at + align_up(function->size, 8)};
	uint64_t distance = address - function->start;
	struct frame_entry entry;
	struct error *error;
	for (uint64_t at = 0; frame_section_next(&section, &at, &entry, &error);) {
		/* An entry for the whole function starts with it, though some runtimes miscount that. */
		uint64_t size = entry.end - entry.start;
		bool is_whole = align_up(size, 8) == align_up(function->size, 8);
		uint64_t wanted = (is_whole ? entry.start : function->compiled_at) + distance;
		if (wanted - entry.start < size)
			return cfi_rules_at(&section, &entry, image->arch->registers, wanted, rules);
	}
	if (error)
		runtime_say(image_runtime(image), SEVERITY_WARNING,
		            "%s: an unwind record is malformed, so stacks may stop in its function",
		            image->jit->process.dump_path);
	error_free(error);
	return false;
}
