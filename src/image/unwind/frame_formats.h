/* The languages in which binaries write call-frame rules. All give false for nonsense. */
#pragma once

#include "image/unwind/eh_frame.h"
#include "image/unwind/frame_rules.h"

/* Runs the instructions of section->cie, then those of its FDE as far as `address`. */
bool cfi_rules_at(const struct frame_section *section, const struct frame_entry *entry,
                  const struct arch_registers *registers, uint64_t address,
                  struct frame_rules *rules);

bool sframe_rules_at(const struct elf_file *file, const struct arch_registers *registers,
                     uint64_t address, struct frame_rules *rules);

/* Reads the file's .ARM.exidx and .ARM.extab. Code marked as not unwindable gives false too. */
bool exidx_rules_at(const struct elf_file *file, uint64_t address, struct frame_rules *rules);

/* Reads the unwind record that a jitdump has for the function at the address. */
bool jit_rules_at(struct image *image, uint64_t address, struct frame_rules *rules);

/* Runs the unwinding opcodes of one function. */
bool exidx_run(struct bytes opcodes, struct frame_rules *rules);
