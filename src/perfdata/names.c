#include "perfdata/names.h"

#include "perfdata/sample.h"

#include <time.h>

enum {
	NANOSECONDS = 1000000000
};

const char *branch_type_name(uint64_t flags, const struct arch *arch)
{
	static const char *const types[] = {"",         "COND", "UNCOND",  "IND",    "CALL",
	                                    "IND_CALL", "RET",  "SYSCALL", "SYSRET", "COND_CALL",
	                                    "COND_RET", "ERET", "IRQ",     "SERROR", "NO_TX"};
	static const char *const extended[] = {"FAULT_ALGN", "FAULT_DATA", "FAULT_INST", "ARCH_1",
	                                       "ARCH_2",     "ARCH_3",     "ARCH_4",     "ARCH_5"};
	static const char *const aarch64[ARRAY_COUNT(extended)] = {[3] = "ARM64_FIQ",
	                                                           "ARM64_DEBUG_HALT",
	                                                           "ARM64_DEBUG_EXIT",
	                                                           "ARM64_DEBUG_INST",
	                                                           "ARM64_DEBUG_DATA"};
	if (BRANCH_TYPE(flags) < ARRAY_COUNT(types))
		return types[BRANCH_TYPE(flags)];
	unsigned type = BRANCH_NEW_TYPE(flags);
	if (type >= ARRAY_COUNT(extended))
		return "";
	return arch && arch->has_arm_branch_types && aarch64[type] ? aarch64[type] : extended[type];
}

const char *branch_speculation_name(uint64_t flags)
{
	static const char *const names[] = {NULL, "SPEC_WRONG_PATH", "NON_SPEC_CORRECT_PATH",
	                                    "SPEC_CORRECT_PATH"};
	return names[BRANCH_SPECULATION(flags)];
}

void strbuf_byte_size(struct strbuf *text, uint64_t size)
{
	const char *unit = "BKMG";
	for (; size >= 2048 && unit[1]; unit++)
		size /= 1024;
	strbuf_decimal(text, size, 0, ' ');
	strbuf_putc(text, *unit);
}

void strbuf_page_size(struct strbuf *text, uint64_t size)
{
	if (size)
		strbuf_byte_size(text, size);
	else
		strbuf_puts(text, "N/A");
}

static void add_fraction(struct strbuf *text, uint64_t time, bool nanoseconds)
{
	strbuf_putc(text, '.');
	if (nanoseconds)
		strbuf_decimal(text, time % NANOSECONDS, 9, '0');
	else
		strbuf_decimal(text, time % NANOSECONDS / 1000, 6, '0');
}

void strbuf_seconds(struct strbuf *text, uint64_t time, int width, bool nanoseconds)
{
	strbuf_decimal(text, time / NANOSECONDS, width, ' ');
	add_fraction(text, time, nanoseconds);
}

void strbuf_time_of_day(struct strbuf *text, uint64_t time, bool nanoseconds)
{
	time_t seconds = (time_t)(time / NANOSECONDS);
	struct tm local = {0};
	char date[64];
	localtime_r(&seconds, &local);
	strbuf_add(text, date, strftime(date, sizeof date, "%F %T", &local));
	add_fraction(text, time, nanoseconds);
}
