/* The entries of .eh_frame and .debug_frame. Running their instructions is up to the caller. */
#pragma once

#include "image/elf/elf_file.h"

/* Set it up with frame_section_open. Copy it for each thread: it remembers the last CIE. */
struct frame_section {
	const struct elf_file *file;
	struct bytes bytes; /* empty if the file has no such section */
	uint64_t address;
	uint64_t file_offset; /* for messages */
	bool is_debug_frame;
	bool has_known_size; /* else only its terminator tells where it ends */
	struct frame_cie {
		uint64_t offset_plus_one;
		uint64_t code_alignment;
		int64_t data_alignment;
		uint64_t return_register;
		uint8_t pointer_encoding; /* DW_EH_PE_* */
		bool has_augmentation_data;
		bool is_signal_frame;
		struct bytes instructions;
	} cie; /* of the entry that was read last */
};

struct frame_entry {
	uint64_t start, end; /* addresses */
	uint64_t offset;     /* in the section */
	struct bytes instructions;
};

/* Finds .eh_frame through PT_GNU_EH_FRAME in a file that has no section headers. */
struct error *frame_section_open(const struct elf_file *file, bool is_debug_frame,
                                 struct frame_section *section) MUST_CHECK;

/*
 * Reads the first FDE at or after `*offset` (begin with 0), and its CIE into section->cie, and
 * moves
 * `*offset` past it. False at the end, and also if the section is malformed, which sets `*error`.
 */
bool frame_section_next(struct frame_section *section, uint64_t *offset, struct frame_entry *entry,
                        struct error **error);

/* Finds the FDE that covers an address by the sorted table in .eh_frame_hdr, if there is one. */
bool frame_header_find(const struct elf_file *file, uint64_t address, struct frame_section *section,
                       struct frame_entry *entry);

/* Reads a DW_EH_PE_* pointer from a cursor that is inside the section, as for DW_CFA_set_loc. */
uint64_t frame_section_pointer(const struct frame_section *section, struct cursor *cursor,
                               uint8_t encoding);
