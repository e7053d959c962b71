/*
 * Takes a signal, with no C library, and writes what a sample at the handler's first instruction
 * would hold: the stack pointer, the return address, 16 bytes of the code there, and the stack.
 */
#define KEEP __attribute__((noinline))
typedef unsigned long word;

#if defined __x86_64__
enum { WRITE = 1, SIGACTION = 13, KILL = 62, GETPID = 39, EXIT = 60 };
#define CALL "syscall", "rax", "rax", "rdi", "rsi", "rdx", "r10"
#define HANDLER "mov %rsp, %rdi; mov (%rsp), %rsi; jmp dump"
__asm__("restorer: movq $15, %rax; syscall");
#elif defined __i386__
enum { WRITE = 4, SIGACTION = 174, KILL = 37, GETPID = 20, EXIT = 1 };
#define CALL "int $0x80", "eax", "eax", "ebx", "ecx", "edx", "esi"
#define HANDLER "mov %esp, %eax; push (%eax); push %eax; call dump"
#elif defined __aarch64__
enum { WRITE = 64, SIGACTION = 134, KILL = 129, GETPID = 172, EXIT = 93 };
#define CALL "svc 0", "x8", "x0", "x0", "x1", "x2", "x3"
#define HANDLER "mov x0, sp; mov x1, x30; b dump"
#elif defined __arm__
enum { WRITE = 4, SIGACTION = 174, KILL = 37, GETPID = 20, EXIT = 1 };
#define CALL "svc 0", "r7", "r0", "r0", "r1", "r2", "r3"
#define HANDLER "mov r0, sp; mov r1, lr; b dump"
#elif defined __riscv
enum { WRITE = 64, SIGACTION = 134, KILL = 129, GETPID = 172, EXIT = 93 };
#define CALL "ecall", "a7", "a0", "a0", "a1", "a2", "a3"
#define HANDLER "mv a0, sp; mv a1, ra; j dump"
#elif defined __s390x__
enum { WRITE = 4, SIGACTION = 174, KILL = 37, GETPID = 20, EXIT = 1 };
#define CALL "svc 0", "r1", "r2", "r2", "r3", "r4", "r5"
#define HANDLER "lgr %r2, %r15; lgr %r3, %r14; j dump"
#endif

#define SYSTEM_CALL(...) SYSTEM_CALL_WITH(__VA_ARGS__)
#define SYSTEM_CALL_WITH(instruction, number_in, result_in, a_in, b_in, c_in, d_in)                 \
	register word rn __asm__(number_in) = number, ra __asm__(a_in) = a, rb __asm__(b_in) = b;       \
	register word rc __asm__(c_in) = c, rd __asm__(d_in) = d, result __asm__(result_in);            \
	__asm__ volatile(instruction : "=r"(result) : "r"(rn), "r"(ra), "r"(rb), "r"(rc), "r"(rd) : "memory"); \
	return result

KEEP word system_call(word number, word a, word b, word c, word d)
{
	SYSTEM_CALL(CALL);
}

static char *stack_top;

void handler(void);
__asm__(".text; .p2align 2; .type handler, %function; handler: " HANDLER "; .size handler, . - handler");

KEEP void dump(char *stack, word returns_to)
{
	unsigned long long facts[] = {(word)stack, returns_to};
	system_call(WRITE, 1, (word)facts, sizeof facts, 0);
	system_call(WRITE, 1, returns_to & ~1UL, 16, 0);
	system_call(WRITE, 1, (word)stack, stack_top - stack, 0);
	system_call(EXIT, 0, 0, 0, 0);
}

/* The variable-length array makes its frame depend on the frame pointer. */
KEEP word interrupted(word size)
{
	volatile char room[size];
	room[0] = 1;
	return system_call(KILL, system_call(GETPID, 0, 0, 0, 0), 10, 0, 0) + room[0];
}

KEEP word outer(word size)
{
	return interrupted(size) + 1;
}

void _start(void)
{
	static volatile word action[5], size = 40;
	stack_top = (char *)__builtin_frame_address(0) + 160; /* s390x saves registers up there */
	action[0] = (word)handler;
	action[1] = FLAGS;
#ifdef __x86_64__
	extern char restorer[];
	action[1] |= 0x04000000;
	action[2] = (word)restorer;
#endif
	system_call(SIGACTION, 10, (word)action, 0, 8);
	system_call(EXIT, outer(size), 0, 0, 0);
}
