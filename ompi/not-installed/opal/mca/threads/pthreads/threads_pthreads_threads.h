/* See threads_pthreads_mutex.h. */
#include <pthread.h>
#include <sched.h>

#include "opal/class/opal_object.h"

static inline void opal_thread_yield(void)
{
    sched_yield();
}
