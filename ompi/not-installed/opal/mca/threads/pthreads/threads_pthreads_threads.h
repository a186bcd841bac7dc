/* See threads_pthreads_mutex.h. */
#include <pthread.h>

#include "opal/class/opal_object.h"
