/* Two PEs take turns, with no quiet. Each waits in a loop of the call that the argument names, or
 * of none. */

#include "check.h"

static uint64_t turn, data[8];

static int has_come(const char *call, uint64_t step)
{
    if (strcmp(call, "signal_fetch") == 0)
        return shmem_signal_fetch(&turn) == step;
    if (strcmp(call, "test") == 0)
        return shmem_test(&turn, SHMEM_CMP_EQ, step);
    if (strcmp(call, "fence") == 0)
        shmem_fence();
    return *(volatile uint64_t *)&turn == step;
}

int main(int argc, char **argv)
{
    start(SHMEM_THREAD_SINGLE);
    for (uint64_t step = me; step < 100; step += 2) {
        while (!has_come(argv[argc - 1], step))
            ;
        if (strcmp(argv[argc - 1], "none") != 0) {
            shmem_atomic_set(&turn, step + 1, next);
            continue;
        }
        /* Puts to a neighbour need no help from it, and so must not stay here either. */
        CHECK(step == 0 || *(volatile uint64_t *)&data[7] == step);
        for (int i = 0; i < 8; i++)
            shmem_p(&data[i], step + 1, next);
        shmem_fence();
        shmem_p(&turn, step + 1, next);
    }
    shmem_barrier_all();
    CHECK(turn == (me == 0 ? 100 : 99));
    return finish();
}
