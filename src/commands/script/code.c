/* The fields that show code: insn, insnlen, disasm, brstackinsn, brstackinsnlen and srccode. */
#include "arch/code.h"
#include "base/text.h"
#include "code/function.h"
#include "commands/script/printer.h"

enum {
	BLOCK_LIMIT = 16368,   /* bytes; a longer way between two branches is not believed */
	SEARCH_DISTANCE = 128, /* how far to go on when the sample lies before the last target */
	JUMP_COLUMN = 30,
	MOST_KNOWN = 1 << 17, /* instructions for each worker */
};

/* An instruction, whose size is 0 if it cannot be read. */
struct fetched {
	struct located at;
	const uint8_t *bytes;
	struct decoded decoded;
	bool is_thumb;
};

static struct fetched fetch(const struct printer *printer, struct mapped_address mapped)
{
	struct fetched fetched = {.at = locate(printer, mapped)};
	struct image *image = fetched.at.image;
	if (!fetched.at.has_address || !image_arch(image))
		return fetched;
	struct bytes code;
	struct error *error = image_read(image, fetched.at.address, &code);
	const struct symbol *symbol = image_symbol_at(image, fetched.at.address);
	struct decoder decoder = {.big_endian = image_is_big_endian(image),
	                          .thumb = symbol && symbol->is_thumb};
	fetched.is_thumb = decoder.thumb;
	if (!error && image_arch(image)->code->decode(&decoder, code, mapped.address, &fetched.decoded))
		fetched.bytes = code.data;
	else
		fetched.decoded.size = 0;
	runtime_say_error(printer->script->session->runtime, SEVERITY_DETAIL, error);
	return fetched;
}

static void add_bytes(struct strbuf *text, const uint8_t *bytes, unsigned size)
{
	strbuf_puts(text, "insn:");
	for (unsigned i = 0; i < size; i++) {
		strbuf_putc(text, ' ');
		strbuf_hex(text, bytes[i], 2, '0');
	}
}

struct __attribute__((may_alias)) known_instruction {
	uint8_t size, bytes[8 * INSTRUCTION_WORDS - 1];
};

/* Reads and decodes each instruction once. */
static struct known_instruction instruction_at(struct printer *printer,
                                               struct mapped_address mapped)
{
	struct key_table *table = &printer->instructions;
	if (table->count == MOST_KNOWN)
		key_table_free(table);
	size_t count = table->count;
	uint32_t id = key_table_add_pair(table, mapped_offset(mapped),
	                                 mapped.mapping ? mapped.mapping->image : NO_ID);
	struct known_instruction *known = (struct known_instruction *)key_table_values(table, id);
	if (id == count) {
		struct fetched fetched = fetch(printer, mapped);
		known->size = MIN(fetched.decoded.size, sizeof known->bytes);
		if (known->size)
			memcpy(known->bytes, fetched.bytes, known->size);
	}
	return *known;
}

/* Disassembles an instruction as the only one of a function. With an error, the text is a question
 * mark. */
static struct instruction_text spell(const struct printer *printer, const struct fetched *fetched)
{
	struct image *image = fetched->at.image;
	struct instruction instruction = {.address = fetched->at.address,
	                                  .decoded = fetched->decoded,
	                                  .is_thumb = fetched->is_thumb,
	                                  .text = {.mnemonic = "?", .operands = ""}};
	struct function function = {.image = image,
	                            .symbol = &(struct symbol){.start = instruction.address},
	                            .arch = image_arch(image),
	                            .big_endian = image_is_big_endian(image),
	                            .bytes = {fetched->bytes, fetched->decoded.size},
	                            .instructions = {&instruction, 1, 1}};
	const struct script *script = printer->script;
	runtime_say_error(script->session->runtime, SEVERITY_DAMAGE,
	                  function_disassemble(&function, script->disassembler, printer->worker));
	return instruction.text;
}

static void print_disassembly(struct printer *printer, const struct fetched *fetched)
{
	struct strbuf *text = printer->text;
	uint32_t id = key_table_add(&printer->spelled, &(uint64_t){(uintptr_t)fetched->bytes});
	if (id == printer->spellings.count) {
		struct instruction_text fresh = spell(printer, fetched);
		vec_push(&printer->spellings, fresh);
	}
	const struct instruction_text *spelling = &printer->spellings.items[id];
	strbuf_puts(text, "\t\t");
	strbuf_puts(text, spelling->mnemonic);
	strbuf_repeat(text, ' ', *spelling->operands || spelling->ends_with_target);
	strbuf_puts(text, spelling->operands);
	if (!spelling->ends_with_target)
		return;
	struct mapped_address target = map_address(printer, fetched->decoded.target);
	if (locate(printer, target).symbol) {
		print_bare_location(printer, target, FIELD(SYMOFF));
	} else {
		strbuf_puts(text, "0x");
		strbuf_hex(text, target.address, 0, ' ');
	}
}

void print_instruction(struct printer *printer)
{
	struct mapped_address mapped = sample_address(printer);
	struct known_instruction known = instruction_at(printer, mapped);
	if (printer->fields & FIELD(INSNLEN)) {
		strbuf_puts(printer->text, " ilen: ");
		strbuf_decimal(printer->text, known.size, 0, ' ');
	}
	if ((printer->fields & FIELD(INSN)) && known.size) {
		strbuf_putc(printer->text, ' ');
		add_bytes(printer->text, known.bytes, known.size);
	}
	if ((printer->fields & FIELD(DISASM)) && known.size) {
		struct fetched fetched = fetch(printer, mapped);
		print_disassembly(printer, &fetched);
	}
}

void print_source_code(struct printer *printer, struct mapped_address mapped)
{
	struct located at = locate(printer, mapped);
	struct source_position position = located_position(&at, at.address);
	uint64_t *last = key_table_at(&printer->history->source_lines, &(uint64_t){printer->task.tid});
	if (!position.file || (last[0] == (uintptr_t)position.file && last[1] == position.line))
		return;
	const struct source_text *source =
	    source_cache_get(printer->script->sources, at.image, position.file);
	const char *line = source ? source_text_line(source, position.line) : NULL;
	if (!line)
		return;
	last[0] = (uintptr_t)position.file;
	last[1] = position.line;
	strbuf_printf(printer->text, "|%-8u ", position.line);
	strbuf_puts_visible(printer->text, line);
	strbuf_putc(printer->text, '\n');
}

/* The way through one sample's branches, oldest first. */
struct walk {
	struct printer *printer;
	const struct symbol *symbol; /* the last one named */
	uint64_t cycles;
};

static void name_symbol(struct walk *walk, struct mapped_address mapped, const struct located *at)
{
	struct strbuf *text = walk->printer->text;
	if (!at->symbol || at->symbol == walk->symbol)
		return;
	walk->symbol = at->symbol;
	strbuf_putc(text, '\t');
	walk->printer->has_ticket |= !add_function_name(
	    walk->printer->script, (struct function_ref){.image = at->image, .symbol = at->symbol},
	    NAME_ANYWHERE, text);
	if (at->address != at->symbol->start) {
		strbuf_putc(text, '+');
		strbuf_decimal(text, at->address - at->symbol->start, 0, ' ');
	}
	strbuf_putc(text, ':');
	if (walk->printer->fields & FIELD(SRCLINE))
		print_source_position(walk->printer, mapped, "\t");
	strbuf_putc(text, '\n');
}

static void add_branch_notes(struct walk *walk, uint64_t flags, unsigned instructions)
{
	static const struct {
		uint64_t flag;
		const char *word;
	} notes[] = {{BRANCH_FLAG_PREDICTED, " PRED"},
	             {BRANCH_FLAG_MISPREDICTED, " MISPRED"},
	             {BRANCH_FLAG_IN_TRANSACTION, " INTX"},
	             {BRANCH_FLAG_ABORT, " ABORT"}};
	struct strbuf *text = walk->printer->text;
	strbuf_putc(text, '#');
	for (size_t i = 0; i < ARRAY_COUNT(notes); i++)
		if (flags & notes[i].flag)
			strbuf_puts(text, notes[i].word);
	uint64_t cycles = BRANCH_CYCLES(flags);
	if (!cycles)
		return;
	walk->cycles += cycles;
	strbuf_putc(text, ' ');
	strbuf_decimal(text, cycles, 0, ' ');
	strbuf_puts(text, " cycles [");
	strbuf_decimal(text, walk->cycles, 0, ' ');
	strbuf_putc(text, ']');
	if (instructions) {
		strbuf_putc(text, ' ');
		strbuf_two_decimals(text, (float)instructions / (float)cycles, 0);
		strbuf_puts(text, " IPC");
	}
}

/* `branch` is NULL unless the instruction ends a block of `instructions`. */
static struct decoded print_step(struct walk *walk, uint64_t address,
                                 const struct branch_entry *branch, unsigned instructions)
{
	struct printer *printer = walk->printer;
	struct strbuf *text = printer->text;
	struct mapped_address mapped = map_address(printer, address);
	struct fetched fetched = fetch(printer, mapped);
	name_symbol(walk, mapped, &fetched.at);
	strbuf_putc(text, '\t');
	strbuf_hex(text, address, 16, '0');
	strbuf_putc(text, '\t');
	size_t start = text->size;
	if (fetched.decoded.size)
		add_bytes(text, fetched.bytes, fetched.decoded.size);
	strbuf_puts(text, fetched.decoded.size ? " " : "<bad>");
	if (branch)
		strbuf_repeat(text, ' ', JUMP_COLUMN - (ptrdiff_t)(text->size - start));
	if (printer->fields & FIELD(BRSTACKINSNLEN)) {
		strbuf_puts(text, "\tilen: ");
		strbuf_decimal(text, fetched.decoded.size, 0, ' ');
	}
	if (branch) {
		strbuf_putc(text, '\t');
		if (printer->fields & FIELD(SRCLINE)) {
			print_source_position(printer, mapped, " srcline: ");
			strbuf_putc(text, '\t');
		}
		add_branch_notes(walk, branch->flags, instructions);
	}
	strbuf_putc(text, '\n');
	if (printer->fields & FIELD(SRCCODE))
		print_source_code(printer, mapped);
	return fetched.decoded;
}

static bool can_print(struct walk *walk, uint64_t start, uint64_t end)
{
	return end - start <= BLOCK_LIMIT &&
	       fetch(walk->printer, map_address(walk->printer, start)).decoded.size;
}

static void print_block(struct walk *walk, uint64_t start, const struct branch_entry *branch)
{
	if (!can_print(walk, start, branch->from))
		return;
	unsigned instructions = 1;
	uint64_t done = 0;
	for (unsigned size = 1; size && done < branch->from - start; done += size, instructions++)
		size = print_step(walk, start + done, NULL, 0).size;
	if (start + done == branch->from)
		print_step(walk, branch->from, branch, instructions);
	else
		strbuf_puts(walk->printer->text, "\tmismatch of LBR data and executable\n");
}

/* The branch stack may lag behind the sample, so this way can lead elsewhere. */
static void print_last_block(struct walk *walk, uint64_t start, uint64_t ip)
{
	uint64_t length = ip < start ? SEARCH_DISTANCE : ip - start;
	if (!can_print(walk, start, start + length)) {
		struct mapped_address mapped = map_address(walk->printer, start);
		struct located at = locate(walk->printer, mapped);
		name_symbol(walk, mapped, &at);
		if (can_print(walk, ip, ip))
			print_step(walk, ip, NULL, 0);
		return;
	}
	for (uint64_t done = 0; done <= length;) {
		struct decoded decoded = print_step(walk, start + done, NULL, 0);
		if (!decoded.size)
			return;
		if (decoded.flow != FLOW_NEXT && !decoded.conditional && start + done != ip) {
			strbuf_puts(walk->printer->text, "\t... not reaching sample ...\n");
			return;
		}
		done += decoded.size;
	}
}

static bool is_in_kernel(uint64_t address)
{
	return address >> 63;
}

void print_branch_instructions(struct printer *printer)
{
	const struct branch_entry *branches = printer->sample->branches;
	uint64_t count = printer->sample->branch_count, limit = printer->script->options->max_blocks;
	if (!count)
		return;
	if (limit && count > limit)
		count = limit + 1;
	struct walk walk = {.printer = printer};
	strbuf_putc(printer->text, '\n');
	const struct branch_entry *oldest = &branches[count - 1];
	if (can_print(&walk, oldest->from, oldest->from))
		print_step(&walk, oldest->from, oldest, 0);
	for (const struct branch_entry *branch = oldest; branch > branches;) {
		uint64_t start = (branch--)->to;
		/* An interrupt's return is recorded even where its entry is not: the block goes on. */
		if (branch > branches && is_in_kernel(start) != is_in_kernel(branch->from))
			branch--;
		print_block(&walk, start, branch);
	}
	if (branches->from != printer->sample->ip && !(branches->flags & BRANCH_FLAG_ABORT))
		print_last_block(&walk, branches->to, printer->sample->ip);
}
