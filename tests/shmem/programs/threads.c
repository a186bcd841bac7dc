/* Threads on each kind of context, in collectives of their own, and contexts by the thousand. */

#include "check.h"
#include <dirent.h>
#include <pthread.h>

enum { THREADS = 4, ROUNDS = 100 };
static long count, go, psyncs[THREADS][SHMEM_SYNC_SIZE], work[THREADS][16], sums[THREADS], *heap;
static shmem_ctx_t shared;
static shmem_team_t teams[THREADS];

static void *run(void *argument)
{
    long id = (long)argument;
    shmem_ctx_t context = id == 0 ? SHMEM_CTX_DEFAULT : shared;
    if (id == 3)
        CHECK(shmem_ctx_create(SHMEM_CTX_PRIVATE | SHMEM_CTX_NOSTORE, &context) == 0);
    /* A thread that waits does not keep the main one from sending what it waits for. */
    shmem_long_wait_until(&go, SHMEM_CMP_EQ, 1);
    for (long i = 0; i < ROUNDS; i++) {
        shmem_ctx_long_atomic_inc(context, &count, next);
        shmem_long_atomic_inc(&count, next);
        CHECK(shmem_ctx_long_atomic_fetch_inc(context, heap + id, next) == i);
        sums[id] = id + i;
        if (i % 2)
            shmem_long_sum_reduce(teams[id], &sums[id], &sums[id], 1);
        else
            shmem_long_sum_to_all(&sums[id], &sums[id], 1, 0, 0, pes, work[id], psyncs[id]);
        CHECK(sums[id] == pes * (id + i));
    }
    if (id == 3)
        shmem_ctx_destroy(context);
    return NULL;
}

static int descriptors(void)
{
    int open = 0;
    DIR *directory = opendir("/proc/self/fd");
    while (readdir(directory))
        open++;
    closedir(directory);
    return open;
}

/* More than the engine can have at once. */
static void contexts_are_reused(void)
{
    int before = descriptors();
    for (int i = 0; i < 1100; i++) {
        shmem_ctx_t context;
        CHECK(shmem_ctx_create(i % 2 ? SHMEM_CTX_SERIALIZED : 0, &context) == 0);
        shmem_ctx_long_atomic_add(context, &count, -1, next);
        shmem_ctx_destroy(context);
    }
    CHECK(descriptors() < before + 20);
}

int main(void)
{
    pthread_t threads[THREADS];
    start(SHMEM_THREAD_MULTIPLE);
    heap = shmem_calloc(THREADS, sizeof *heap);
    CHECK(shmem_ctx_create(0, &shared) == 0);
    for (long id = 0; id < THREADS; id++) {
        CHECK(shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, pes, NULL, 0, &teams[id]) == 0);
        CHECK(pthread_create(&threads[id], NULL, run, (void *)id) == 0);
    }
    shmem_barrier_all();
    shmem_long_p(&go, 1, next);
    for (int id = 0; id < THREADS; id++)
        pthread_join(threads[id], NULL);
    contexts_are_reused();
    shmem_ctx_quiet(shared);
    shmem_barrier_all();
    CHECK(count == 2 * THREADS * ROUNDS - 1100);
    return finish();
}
