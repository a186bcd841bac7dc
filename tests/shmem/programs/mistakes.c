/* Makes the mistake that its argument names, on PE 0 while PE 1 waits. */

#include <shmem.h>
#include <stdlib.h>
#include <string.h>

#define ON(name) if (strcmp(argv[argc - 1], name) == 0)

static long variable, lock;
static const long constant = 1;

int main(int argc, char **argv)
{
    long local[2] = {0};
    shmem_team_t alone;
    shmem_ctx_t context;
    ON("early") shmem_barrier_all();
    shmem_init();
    long *heap = shmem_malloc(64), *freed = shmem_malloc(64);
    shmem_free(freed);
    shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, 1, NULL, 0, &alone);
    ON("sizes") shmem_malloc(8 << shmem_my_pe());
    if (shmem_my_pe() == 0) {
        ON("stack") shmem_long_put(local, heap, 1, 1);
        ON("malloc") shmem_getmem_nbi(local, calloc(1, 8), 8, 1);
        ON("past_heap") shmem_putmem((char *)heap + (1 << 30) - 8, local, 9, 1);
        ON("overflow") shmem_long_get(local, heap, SIZE_MAX / 8 + 2, 1);
        ON("constant") shmem_long_p((long *)&constant, 1, 1);
        ON("stride") shmem_long_iput(heap, local, 1L << 27, 1, 2, 1);
        ON("wait") shmem_long_wait_until(local, SHMEM_CMP_NE, 0);
        ON("reduce") shmem_long_sum_reduce(SHMEM_TEAM_WORLD, local, heap, 1);
        ON("high_pe") shmem_long_g(heap, 2);
        ON("low_pe") shmem_long_atomic_add(&variable, 1, -1);
        ON("team_pe") shmem_team_create_ctx(alone, 0, &context), shmem_ctx_long_p(context, heap, 1, 1);
        ON("misaligned") shmem_long_atomic_fetch_inc((long *)((char *)heap + 4), 1);
        ON("context") shmem_ctx_long_p(SHMEM_CTX_INVALID, heap, 1, 1);
        ON("comparison") shmem_long_test(heap, 99, 0);
        ON("double_free") shmem_free(freed);
        ON("unlock") shmem_clear_lock(&lock);
        ON("relock") shmem_set_lock(&lock), shmem_set_lock(&lock);
        ON("active_set") shmem_barrier(1, 0, 1, heap);
    }
    shmem_finalize();
    ON("late") shmem_long_p(heap, 1, 0);
    return 0;
}
