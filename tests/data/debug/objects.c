/*
 * The compiler is the oracle. Run, this prints where it put each field; its .probes section says
 * with which operand it reaches a field at which address. It is both C and C++.
 */
#include <stdio.h>

typedef union {
	int word;
	char bytes[8];
} lock_t;

struct bucket {
	struct bucket *next;
	lock_t lock;
	short grid[2][3];
	struct {
		long hits, misses;
	} stats;
	struct {
		char inner;
	};
	union {
		int as_number;
		float as_float;
	};
	unsigned ready : 1, busy : 7, level : 16;
	int (*compare)(int);
	const char *const *names;
	char (*rows)[5];
	enum state { IDLE, RUNNING } state;
	struct opaque *secret;
};

struct message {
	long size;
	int words[];
};

struct bucket table[5];
static volatile struct bucket initialised = {table};
__thread long per_thread;
char first_byte, second_byte;

#ifdef __cplusplus
namespace store
{
struct empty {
};
struct counted {
	long references;
	char flag;
	virtual void touch();
};
template <typename T> struct node : empty, counted {
	char in_padding;
	T value;
	static long instances;
};
template <typename T> long node<T>::instances;
node<int> root;
}
#endif

#define SHOW(field) printf("%s\t%p\t%zu\n", #field, (void *)&(field), sizeof(field))

#define PROBE(field, expected)                                                                   \
	__asm__ volatile("1: nop\n.pushsection .probes\n.quad 1b\n.asciz \"%0;" expected "\"\n"      \
	                 ".popsection"                                                               \
	                 : "+m"(field))

static inline __attribute__((always_inline)) void count_hit(struct bucket *inlined)
{
	PROBE(inlined->stats.hits, "*inlined;struct bucket;.stats.hits");
	PROBE(inlined->grid[0][1], "*inlined;struct bucket;.grid[0][1]");
}

__attribute__((noinline)) void by_pointer(struct bucket *bucket, struct message *message, void *raw)
{
	PROBE(bucket->grid[1][2], "*bucket;struct bucket;.grid[1][2]");
	PROBE(message->words[9], "*message;struct message;.words[9]");
	PROBE(((long *)raw)[1], "");
	PROBE(bucket[1].stats.hits, "");
	count_hit(bucket->next);
	count_hit((struct bucket *)((char *)raw + 200));
}

__attribute__((noinline)) void in_frame(void)
{
	{
		struct bucket local;
		PROBE(local.stats.misses, "local;struct bucket;.stats.misses");
	}
	{
		long numbers[20];
		PROBE(numbers[3], "numbers;long[20];[3]");
	}
}

int main(void)
{
	static long calls[3];
	SHOW(table[3].lock);
	SHOW(table[0].next);
	SHOW(table[4].grid[1][2]);
	SHOW(table[2].stats.misses);
	SHOW(table[1].inner);
	SHOW(table[1].compare);
	SHOW(table[1].state);
	SHOW(initialised.stats.hits);
	SHOW(first_byte);
	SHOW(second_byte);
	SHOW(calls[2]);
#ifdef __cplusplus
	SHOW(store::root.references);
	SHOW(store::root.in_padding);
	SHOW(store::root.value);
	SHOW(store::node<int>::instances);
#endif
	return 0;
}
