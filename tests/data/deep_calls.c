/*
 * Stacks whose true form is known. usage: deep_calls MODE MILLISECONDS [FILE]
 *
 *   plain   main > first > 41 times descend > work, which is 40 kB; a third of it in a signal handler
 *   alike   first and second take turns over 100 equal frames, which only first also works in
 *   pieces  they take turns over the same linked nodes, whose addresses the frames hold
 *   fresh   both work their way through new nodes each time; the function at the bottom names the outer one
 *   loaded  calls library_work in FILE, and then empties that file
 */
#include "cpu_time.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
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
	} else if (count > 3) {
		void (*library_work)(void) = dlsym(dlopen(words[3], RTLD_NOW), "library_work");
		usleep(250000); /* the recorder opens the file meanwhile, and reads it at the first sample */
		FOR_CPU_MILLISECONDS (milliseconds)
			library_work();
		_exit(truncate(words[3], 0));
	} else {
		int is_fresh = strcmp(mode, "fresh") == 0;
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
