/* Macros and types that every file needs. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ARRAY_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
#define BIT(n) (UINT64_C(1) << (n))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define MUST_CHECK __attribute__((warn_unused_result))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* Calls release(&variable) when the variable leaves its scope. */
#define AUTO(release) __attribute__((cleanup(release)))

/* Things in tables are known by dense 32-bit ids; this is the id of nothing. */
#define NO_ID UINT32_MAX

/* Bytes owned by someone else. */
struct bytes {
	const uint8_t *data;
	size_t size;
};

/* A word inside a file, where nothing promises alignment. */
typedef uint64_t __attribute__((aligned(1), may_alias)) unaligned_u64;

static inline uint64_t align_up(uint64_t value, uint64_t power_of_two)
{
	return (value + power_of_two - 1) & ~(power_of_two - 1);
}

/* A percentage of nothing is 0. */
static inline double percent_of(uint64_t part, uint64_t whole)
{
	return whole ? 100.0 * (double)part / (double)whole : 0;
}

/* Rounds down. The value must not be negative. */
static inline uint64_t saturated_u64(double value)
{
	return value < 0x1p64 ? (uint64_t)value : UINT64_MAX;
}

/* The `width` bits of `value` that start at bit `low`; width is 1 to 64. */
static inline uint64_t bit_field(uint64_t value, unsigned low, unsigned width)
{
	return value >> low & UINT64_MAX >> (64 - width);
}

static inline int64_t sign_extend(uint64_t value, unsigned width)
{
	return (int64_t)(value << (64 - width)) >> (64 - width);
}
