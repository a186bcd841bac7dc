/* Open MPI 5.0's installed headers include this one and its neighbours, which it does not install.
 * These give them what they use. */
#ifndef FERRY_OMPI_MUTEX_H
#define FERRY_OMPI_MUTEX_H

#include <pthread.h>

#include "opal/class/opal_object.h"

#define OPAL_THREAD_INTERNAL_MUTEX_INITIALIZER PTHREAD_MUTEX_INITIALIZER
#define opal_thread_internal_mutex_t pthread_mutex_t
#define opal_thread_internal_mutex_lock pthread_mutex_lock
#define opal_thread_internal_mutex_trylock pthread_mutex_trylock
#define opal_thread_internal_mutex_unlock pthread_mutex_unlock
#define opal_thread_internal_mutex_destroy pthread_mutex_destroy
/* The headers make no recursive one. */
#define opal_thread_internal_mutex_init(mutex, is_recursive) pthread_mutex_init(mutex, NULL)

#define opal_thread_internal_cond_t pthread_cond_t
#define opal_thread_internal_cond_init(condition) pthread_cond_init(condition, NULL)
#define opal_thread_internal_cond_signal pthread_cond_signal
#define opal_thread_internal_cond_destroy pthread_cond_destroy

#endif
