/* Window calls that never wait make the host's progress through this file, and read no clock.
 *
 * A thread sleeps on a timer that fires once, and only a window call sets it again. So the thread
 * stays asleep in an idle process, and also in a tight loop, which keeps putting the timer off. */
#include "osc_ferry.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "opal/runtime/opal_progress.h"

enum { MOST_CALLS = 1024, PERIOD_NS = 4000000 };

unsigned host_progress_limit;
_Thread_local unsigned host_progress_calls __attribute__((tls_model("initial-exec")));

static int timer = -1;
static int64_t timer_set_at_ns;
static pthread_t thread;
static bool is_stopping;

static bool set_timer(long ns)
{
    return timerfd_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = ns}, NULL) == 0;
}

static void *await_timer(void *unused)
{
    uint64_t expiries;

    while (!__atomic_load_n(&is_stopping, __ATOMIC_ACQUIRE)
           && (read(timer, &expiries, sizeof expiries) > 0 || errno == EINTR))
        __atomic_store_n(&host_progress_limit, 0, __ATOMIC_RELAXED);
    return unused;
}

static void restart_timer(void)
{
    struct timespec now;
    int64_t now_ns;

    clock_gettime(CLOCK_MONOTONIC, &now);
    now_ns = (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
    if (__atomic_load_n(&host_progress_limit, __ATOMIC_RELAXED) > 0
        && now_ns - __atomic_load_n(&timer_set_at_ns, __ATOMIC_RELAXED) < PERIOD_NS / 2)
        return;
    __atomic_store_n(&timer_set_at_ns, now_ns, __ATOMIC_RELAXED);
    /* The limit is raised first, so that the timer always has the last word. */
    __atomic_store_n(&host_progress_limit, MOST_CALLS, __ATOMIC_SEQ_CST);
    if (!set_timer(PERIOD_NS))
        __atomic_store_n(&host_progress_limit, 0, __ATOMIC_RELAXED);
}

int host_progress_now(int code)
{
    host_progress_calls = 0;
    opal_progress();
    if (timer >= 0)
        restart_timer();
    return code;
}

/* Without a timer the limit stays 0, so every call makes progress: that is slower, but right. */
void host_progress_start(void)
{
    sigset_t all, before;
    int error;

    host_progress_limit = 0;
    is_stopping = false;
    if ((timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)) < 0) {
        error = errno;
    } else {
        /* The program's signals are not for this thread. */
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &before);
        error = pthread_create(&thread, NULL, await_timer, NULL);
        pthread_sigmask(SIG_SETMASK, &before, NULL);
    }
    if (error == 0)
        return;
    opal_output(0, COMPONENT " has no timer, so its calls are slower: %s", strerror(error));
    if (timer >= 0)
        close(timer);
    timer = -1;
}

void host_progress_stop(void)
{
    if (timer < 0)
        return;
    __atomic_store_n(&is_stopping, true, __ATOMIC_RELEASE);
    if (set_timer(1))
        pthread_join(thread, NULL);
    close(timer);
    timer = -1;
}
