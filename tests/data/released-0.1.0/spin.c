/* The program of these recordings. It has no C library, so that the bundle holds none. */
static volatile unsigned long sum;

__attribute__((noinline)) static void add(long rounds)
{
	for (long i = 0; i < rounds; i++)
		sum += i;
}

__attribute__((noinline)) static void multiply(long rounds)
{
	for (long i = 0; i < rounds; i++)
		sum *= i;
}

__attribute__((noinline)) static void work(void)
{
	add(1000000);
	multiply(300000);
}

void _start(void)
{
	for (int round = 0; round < ROUNDS; round++)
		work();
	__asm__ volatile("syscall" : : "a"(60), "D"(0));
}
