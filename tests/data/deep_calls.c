/*
 * Stacks whose true form is known. usage: deep_calls MODE MILLISECONDS [FILE | MICROSECONDS]
 *
 *   plain   main > first > 41 times descend > work, which is 40 kB; a third of it in a signal handler
 *   alike   first and second take turns over 100 equal frames, which only first also works in
 *   pieces  they take turns over the same linked nodes, whose addresses the frames hold
 *   fresh   both work their way down new nodes and back; the function at the bottom names the outer one
 *   passes  first works on its way down new nodes, for that many microseconds in each frame,
 *           and second only at the bottom of the same ones
 *   rounds  the same, with the same nodes each time
 *   signal  works in a handler on a stack of its own, first in main and then in a thread
 *   loaded  calls library_work in FILE, and then empties that file
 */
#include "cpu_time.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define APART __attribute__((noipa))

static volatile unsigned long sum;

struct node {
	struct node *next;
	long value;
};

APART static void work(int rounds)
{
	while (rounds--)
		sum = sum * 3 + 1;
}

APART static void under_first(void)
{
	work(200000);
	sum++;
}

APART static void under_second(void)
{
	work(200000);
	sum++;
}

static void (*volatile at_bottom)(void);
static volatile int on_the_way; /* microseconds in each frame */
static volatile int works_on_return;

APART static void linger(void)
{
	for (double end = on_the_way ? thread_milliseconds() + on_the_way / 1e3 : 0;
	     end && thread_milliseconds() < end;)
		work(3000);
}

APART static void descend(int depth)
{
	volatile char room[1000];
	room[0] = room[999] = 1;
	linger();
	if (depth)
		descend(depth - 1);
	else
		at_bottom();
	sum += room[0];
}

APART static void visit(const struct node *node)
{
	volatile char room[1000];
	room[0] = room[999] = 1;
	linger();
	if (node->next)
		visit(node->next);
	else
		at_bottom();
	if (works_on_return)
		linger();
	sum += room[0] + node->value;
}

APART static void first(const struct node *nodes, int depth)
{
	at_bottom = under_first;
	nodes ? visit(nodes) : descend(depth);
	sum++;
}

APART static void second(const struct node *nodes, int depth)
{
	at_bottom = under_second;
	nodes ? visit(nodes) : descend(depth);
	sum++;
}

APART static void handler(int number)
{
	work(100000);
	sum += number;
}

static struct node *new_nodes(void)
{
	struct node *head = NULL;
	for (int i = 0; i < 100; i++) {
		struct node *node = malloc(sizeof *node);
		*node = (struct node){head, i};
		head = node;
	}
	return head;
}

static char *volatile guarded;

APART static void handler_of_fault(int number)
{
	FOR_CPU_MILLISECONDS (20)
		work(100000);
	mprotect(guarded, 1, PROT_WRITE);
	sum += number;
}

APART static void interrupted(void)
{
	mprotect(guarded, 1, PROT_NONE);
	*guarded = 1;
	work(1);
	sum++;
}

APART static void *with_signal_stack(void *room)
{
	sigaltstack(&(stack_t){.ss_sp = room, .ss_size = 1 << 16}, NULL);
	interrupted();
	sum++;
	return NULL;
}

APART static void use_signal_stacks(void)
{
	/* The first lies below the stack that it serves, and the second above. */
	static char low[1 << 16];
	char high[1 << 16];
	pthread_t thread;
	struct sigaction action = {.sa_handler = handler_of_fault, .sa_flags = SA_ONSTACK};
	guarded = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	sigaction(SIGSEGV, &action, NULL);
	with_signal_stack(low);
	pthread_create(&thread, NULL, with_signal_stack, high);
	pthread_join(thread, NULL);
}

#ifdef LIBRARY
void library_work(void)
{
	work(100000);
	sum++;
}
#else
int main(int count, char **words)
{
	const char *mode = words[1];
	int milliseconds = atoi(words[2]);
	signal(SIGUSR1, handler);
	if (strcmp(mode, "plain") == 0) {
		FOR_CPU_MILLISECONDS (milliseconds) {
			first(NULL, 40);
			raise(SIGUSR1);
		}
	} else if (strcmp(mode, "signal") == 0) {
		use_signal_stacks();
	} else if (strcmp(mode, "passes") == 0 || strcmp(mode, "rounds") == 0) {
		struct node *nodes = new_nodes();
		FOR_CPU_MILLISECONDS (milliseconds) {
			nodes = *mode == 'p' ? new_nodes() : nodes;
			on_the_way = atoi(words[3]);
			first(nodes, 100);
			on_the_way = 0;
			second(nodes, 100);
		}
	} else if (count > 3) {
		void (*library_work)(void) = dlsym(dlopen(words[3], RTLD_NOW), "library_work");
		usleep(250000); /* the recorder opens the file meanwhile, and reads it at the first sample */
		FOR_CPU_MILLISECONDS (milliseconds)
			library_work();
		_exit(truncate(words[3], 0));
	} else {
		int is_fresh = works_on_return = strcmp(mode, "fresh") == 0;
		struct node *nodes = strcmp(mode, "alike") == 0 ? NULL : new_nodes();
		FOR_CPU_MILLISECONDS (milliseconds) {
			on_the_way = is_fresh ? 40 : nodes ? 0 : 10;
			first(is_fresh ? new_nodes() : nodes, 100);
			on_the_way = is_fresh ? 40 : 0;
			second(is_fresh ? new_nodes() : nodes, 100);
		}
	}
	return 0;
}
#endif
