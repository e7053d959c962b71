/* The fields brstack, brstacksym and brstackoff. */
#include "perfdata/names.h"
#include "render/script/printer.h"

static void add_flags(struct strbuf *text, uint64_t flags, const struct arch *arch)
{
	strbuf_putc(text, '/');
	if (flags & BRANCH_FLAG_PREDICTED)
		strbuf_putc(text, 'P');
	else
		strbuf_putc(text,
		            (flags & BRANCH_FLAG_MISPREDICTED) || BRANCH_NOT_TAKEN(flags) ? 'M' : '-');
	if (BRANCH_NOT_TAKEN(flags))
		strbuf_putc(text, 'N');
	strbuf_puts(text, flags & BRANCH_FLAG_IN_TRANSACTION ? "/X" : "/-");
	strbuf_puts(text, flags & BRANCH_FLAG_ABORT ? "/A/" : "/-/");
	strbuf_decimal(text, BRANCH_CYCLES(flags), 0, ' ');
	strbuf_putc(text, '/');
	strbuf_puts(text, branch_type_name(flags, arch));
	strbuf_putc(text, '/');
	strbuf_puts(text, branch_speculation_name(flags) ?: "-");
	strbuf_putc(text, ' ');
}

/* Code that runs at the addresses that it was linked for keeps them. */
static uint64_t offset_to_show(const struct printer *printer, struct mapped_address place)
{
	uint64_t address;
	if (!place.mapping ||
	    (image_offset_to_address(place_image(printer, place), place_offset(place), &address) &&
	     address == place.address))
		return place.address;
	return place_offset(place);
}

static void print_end(struct printer *printer, uint64_t address, enum script_field form)
{
	uint64_t image_fields = printer->fields & (FIELD(DSO) | FIELD(DSOFF));
	struct mapped_address place = {.address = address};
	if (image_fields || form != FIELD_BRSTACK)
		place = place_at(printer, address);
	if (form == FIELD_BRSTACKSYM) {
		print_bare_place(printer, place, image_fields | FIELD(SYMOFF));
		return;
	}
	strbuf_puts(printer->text, "0x");
	strbuf_hex(printer->text, form == FIELD_BRSTACK ? address : offset_to_show(printer, place), 0,
	           ' ');
	print_place(printer, place, image_fields);
}

void print_branches(struct printer *printer)
{
	uint64_t forms = printer->fields & (FIELD(BRSTACK) | FIELD(BRSTACKSYM) | FIELD(BRSTACKOFF));
	if (!forms)
		return;
	enum script_field form = __builtin_ctzll(forms);
	for (uint32_t i = 0; i < printer->sample->branch_count; i++) {
		struct branch_entry branch = printer->sample->branches[i];
		if (form != FIELD_BRSTACKSYM)
			strbuf_putc(printer->text, ' ');
		print_end(printer, branch.from, form);
		strbuf_putc(printer->text, '/');
		print_end(printer, branch.to, form);
		add_flags(printer->text, branch.flags, printer->script->session->recording.arch);
	}
}
