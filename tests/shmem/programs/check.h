/* What the programs that check themselves have in common. */

#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition)                                                          \
    do {                                                                          \
        if (!(condition)) {                                                       \
            fprintf(stderr, "%s:%d: PE %d: %s\n", __FILE__, __LINE__, me, #condition); \
            shmem_global_exit(2);                                                 \
        }                                                                         \
    } while (0)

static int me, pes, next, previous;

static void start(int level)
{
    int provided, queried;
    CHECK(shmem_init_thread(level, &provided) == 0);
    shmem_query_thread(&queried);
    CHECK(provided == level && queried == level);
    me = shmem_my_pe(), pes = shmem_n_pes();
    next = (me + 1) % pes, previous = (me + pes - 1) % pes;
}

static int finish(void)
{
    int mapped = shmem_team_n_pes(SHMEM_TEAM_SHARED);
    shmem_finalize();
    printf("PE %d passed, and maps %d\n", me, mapped);
    return 0;
}
