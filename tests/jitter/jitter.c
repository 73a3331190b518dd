/* Preloaded into a program, stalls its threads now and then as a busy machine would: when they
 * wake, before they send and while they sync. See docs/faults.md. */
#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <stdint.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))

enum { MS = 1000000, LONGEST_STALL = 400 * MS };

static _Thread_local struct {
    uint64_t random;
    unsigned odds;  /* One chance in so many is a stall. Threads differ, so that one lags. */
    int64_t credit; /* Earned while running and spent in stalls: at most half the time is lost. */
    int64_t seen;
} thread;

static int64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000LL * MS + time.tv_nsec;
}

static unsigned draw(unsigned bound)
{
    thread.random = thread.random * 6364136223846793005ULL + 1442695040888963407ULL;
    return (unsigned)(thread.random >> 33) % bound;
}

static void maybe_stall(unsigned chances)
{
    int64_t time = now();
    if (!thread.odds) {
        thread.random = (uint64_t)time;
        thread.odds = 4U << draw(5);
        thread.credit = LONGEST_STALL;
        thread.seen = time;
    }
    thread.credit += time - thread.seen;
    if (thread.credit > LONGEST_STALL)
        thread.credit = LONGEST_STALL;
    thread.seen = time;
    int64_t length = LONGEST_STALL >> draw(8);
    if (draw(thread.odds) >= chances || length > thread.credit)
        return;
    int error = errno;
    nanosleep(&(struct timespec){.tv_nsec = length}, NULL);
    errno = error;
    thread.credit -= length;
    thread.seen = now();
}

#define NEXT(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved names */
EXPORTED int epoll_wait(int epoll, struct epoll_event *events, int capacity, int timeout)
{
    if (timeout)
        maybe_stall(1);
    int count = NEXT(epoll_wait)(epoll, events, capacity, timeout);
    if (count > 0)
        maybe_stall(1);
    return count;
}

EXPORTED int poll(struct pollfd *descriptors, nfds_t count, int timeout)
{
    int ready = NEXT(poll)(descriptors, count, timeout);
    if (ready > 0)
        maybe_stall(1);
    return ready;
}

EXPORTED ssize_t send(int descriptor, const void *bytes, size_t size, int flags)
{
    maybe_stall(1);
    return NEXT(send)(descriptor, bytes, size, flags);
}

EXPORTED ssize_t sendmsg(int descriptor, const struct msghdr *message, int flags)
{
    maybe_stall(1);
    return NEXT(sendmsg)(descriptor, message, flags);
}

EXPORTED ssize_t sendto(int descriptor, const void *bytes, size_t size, int flags,
                        __CONST_SOCKADDR_ARG to, socklen_t to_size)
{
    maybe_stall(1);
    return NEXT(sendto)(descriptor, bytes, size, flags, to, to_size);
}

EXPORTED int fdatasync(int descriptor)
{
    maybe_stall(3);
    return NEXT(fdatasync)(descriptor);
}

EXPORTED pid_t waitpid(pid_t child, int *status, int options)
{
    pid_t ended = NEXT(waitpid)(child, status, options);
    if (ended > 0)
        maybe_stall(1);
    return ended;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
