#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <threads.h>

#define CHECK(condition)                                                      \
    do {                                                                      \
        if (!(condition)) {                                                   \
            fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition);   \
            EXPLAIN;                                                          \
            exit(1);                                                          \
        }                                                                     \
    } while (0)

/* The one way to sleep. It is only for tests of time itself. */
static inline void let_time_pass(long milliseconds)
{
    struct timespec left = {milliseconds / 1000, milliseconds % 1000 * 1000000};

    while (thrd_sleep(&left, &left) == -1)
        ;
}
