#include "record/off_cpu/blocked_thread.h"

#include "base/file.h"
#include "base/proc.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/uio.h>

enum {
	CALL_ARGUMENTS = 6
};

/* Returns the reason for a failure, or 0. */
static int read_text(int folder, const char *name, char *text, size_t room)
{
	char path[64];
	snprintf(path, sizeof path, "/proc/%d/task/%d/%s", folder, folder, name);
	AUTO(close_fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t size = fd < 0 ? -1 : read(fd, text, room - 1);
	text[MAX(size, 0)] = '\0';
	return size < 0 ? errno : 0;
}

char thread_state_letter(int folder)
{
	char text[128];
	const char *name_end = read_text(folder, "stat", text, sizeof text) ? NULL : strrchr(text, ')');
	return (char)(name_end && name_end[1] ? name_end[2] : 0);
}

static enum wait_kind kind_of_file(int folder, uint64_t fd)
{
	char path[64];
	snprintf(path, sizeof path, "/proc/%d/fd/%d", folder, (int)fd);
	/* A network file system must not be asked, since it may be what hangs. */
	struct statx status;
	if (statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_TYPE, &status) != 0)
		return WAIT_OTHER;
	return S_ISREG(status.stx_mode) || S_ISBLK(status.stx_mode) ? WAIT_DISK : WAIT_PIPE;
}

static enum wait_kind kind_of_call(int folder, long number, const uint64_t *arguments)
{
	switch (number) {
	case SYS_futex:
	case SYS_flock:
	case SYS_fcntl:
#ifdef SYS_semtimedop
	case SYS_semop:
	case SYS_semtimedop:
#endif
		return WAIT_LOCK;
	case SYS_nanosleep:
	case SYS_clock_nanosleep:
	case SYS_rt_sigsuspend:
	case SYS_rt_sigtimedwait:
#ifdef SYS_pause
	case SYS_pause:
#endif
		return WAIT_SLEEP;
	case SYS_wait4:
	case SYS_waitid:
	case SYS_clone:
#ifdef SYS_clone3
	case SYS_clone3:
#endif
#ifdef SYS_vfork
	case SYS_vfork:
#endif
		return WAIT_CHILD;
	case SYS_read:
	case SYS_readv:
	case SYS_write:
	case SYS_writev:
	case SYS_sendfile:
	case SYS_splice:
		return kind_of_file(folder, arguments[0]);
	case SYS_io_getevents:
		return WAIT_DISK;
	case SYS_pselect6:
#ifdef SYS_select
	case SYS_select:
#endif
		return (uint32_t)arguments[0] ? WAIT_PIPE : WAIT_SLEEP;
	case SYS_ppoll:
#ifdef SYS_poll
	case SYS_poll:
#endif
		return (uint32_t)arguments[1] ? WAIT_PIPE : WAIT_SLEEP;
	case SYS_epoll_pwait:
#ifdef SYS_epoll_wait
	case SYS_epoll_wait:
#endif
#ifdef SYS_epoll_pwait2
	case SYS_epoll_pwait2:
#endif
#ifdef SYS_accept
	case SYS_accept:
#endif
	case SYS_accept4:
	case SYS_connect:
	case SYS_recvfrom:
	case SYS_recvmsg:
	case SYS_recvmmsg:
	case SYS_sendto:
	case SYS_sendmsg:
	case SYS_sendmmsg:
		return WAIT_PIPE;
	case SYS_fsync:
	case SYS_fdatasync:
	case SYS_pread64:
	case SYS_pwrite64:
		return WAIT_DISK;
	default:
		break;
	}
	char state = thread_state_letter(folder);
	/* Outside a system call, a thread that was not stopped can only have faulted. */
	if (number < 0)
		return state == 'D' || state == 'S' ? WAIT_FAULT : WAIT_OTHER;
	return state == 'D' ? WAIT_DISK : WAIT_OTHER;
}

int blocked_thread_read(int proc_depth, int tid, struct blocked_thread *thread, void *stack,
                        size_t room)
{
	int folder = proc_depth ? proc_folder(proc_depth, tid) : tid;
	char text[256], *at;
	int reason = read_text(folder, "syscall", text, sizeof text);
	if (reason)
		return reason;
	long number = strtol(text, &at, 10);
	if (at == text)
		return EAGAIN;
	uint64_t arguments[CALL_ARGUMENTS] = {0};
	for (size_t i = 0; number >= 0 && i < CALL_ARGUMENTS; i++)
		arguments[i] = strtoull(at, &at, 16);
	thread->stack_pointer = strtoull(at, &at, 16);
	thread->pc = strtoull(at, &at, 16);
	if (!thread->pc) /* a thread of the kernel */
		return ENOENT;
	thread->kind = kind_of_call(folder, number, arguments);
	struct iovec local = {stack, room}, remote = {(void *)(uintptr_t)thread->stack_pointer, room};
	ssize_t size = process_vm_readv(tid, &local, 1, &remote, 1, 0);
	thread->stack_size = MAX(size, 0);
	return size < 0 ? errno : 0;
}
