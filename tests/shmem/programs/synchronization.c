/* Three PEs. Waits and tests, locks, order across lanes, and progress. */

#include "check.h"

enum { LONG_ARRAY = 1 << 17 };
static long variables[LONG_ARRAY];

static void waits_and_tests(void)
{
    static int flags[4];
    const int none[4] = {1, 1, 1, 1}, not_last[4] = {0, 0, 0, 1}, wanted[4] = {-1, 9, 3, 9};
    size_t indices[4];
    CHECK(shmem_test_any(flags, 4, NULL, SHMEM_CMP_NE, 0) == SIZE_MAX);
    CHECK(shmem_wait_until_any(flags, 4, none, SHMEM_CMP_NE, 0) == SIZE_MAX);
    CHECK(shmem_wait_until_some(flags, 0, indices, NULL, SHMEM_CMP_NE, 0) == 0);
    CHECK(shmem_test_all(flags, 4, none, SHMEM_CMP_NE, 0) && !shmem_test(flags, SHMEM_CMP_GT, 0));
    shmem_sync_all();
    shmem_put(flags, ((int[]){-1, 2, 3}), 3, next);
    shmem_wait_until_all(flags, 4, not_last, SHMEM_CMP_NE, 0);
    CHECK(shmem_wait_until_any(flags, 4, NULL, SHMEM_CMP_LT, 0) == 0);
    CHECK(shmem_wait_until_some_vector(flags, 4, indices, NULL, SHMEM_CMP_EQ, wanted) == 2);
    CHECK(indices[0] == 0 && indices[1] == 2);
    CHECK(shmem_test_some(flags, 4, indices, not_last, SHMEM_CMP_GE, 0) == 2 && indices[0] == 1);
    CHECK(shmem_test_all_vector(flags, 4, NULL, SHMEM_CMP_LE, wanted));
    CHECK(shmem_test((unsigned *)flags, SHMEM_CMP_GT, 5u));
    int seen = 0;
    for (int i = 0; i < 200; i++)
        seen |= 1 << shmem_test_any(flags, 4, NULL, SHMEM_CMP_NE, 0);
    CHECK(seen == 7);
}

static void locks(long *lock, long *count)
{
    for (int i = 0; i < 50; i++) {
        if (i % 2)
            shmem_set_lock(lock);
        while (i % 2 == 0 && shmem_test_lock(lock))
            ;
        shmem_long_p(count, shmem_long_g(count, 0) + 1, 0);
        shmem_clear_lock(lock);
    }
    shmem_barrier_all();
    CHECK(*lock == 0 && shmem_long_g(count, 0) == 50 * pes);
}

/* On one host, one of the two is mapped and the other is not. */
static void fence_holds(long *data, long *flag, size_t count)
{
    static long source[LONG_ARRAY];
    shmem_barrier_all();
    *flag = 0;
    shmem_barrier_all();
    for (long round = 1; round <= 10; round++) {
        source[0] = source[count - 1] = round * count;
        shmem_long_put_nbi(data, source, count, next);
        shmem_fence();
        shmem_long_atomic_set(flag, round, next);
        shmem_long_wait_until(flag, SHMEM_CMP_EQ, round);
        CHECK(data[0] == source[0] && data[count - 1] == source[0]);
        shmem_barrier_all();
    }
}

/* No PE makes any call while it waits, and nothing is ever followed by a quiet. */
static void progress_without_calls(shmem_ctx_t context, long *word)
{
    *word = 0;
    shmem_barrier_all();
    for (long step = 1 + me; step <= 4 * pes; step += pes) {
        while (*(volatile long *)word < step - 1)
            ;
        CHECK(shmem_ctx_long_g(context, word, next) < step);
        shmem_ctx_long_p(context, word, step, next);
    }
    shmem_ctx_quiet(context);
    shmem_barrier_all();
}

int main(void)
{
    static long lock, count, flag;
    start(SHMEM_THREAD_SINGLE);
    long *heap = shmem_calloc(LONG_ARRAY, sizeof *heap);
    waits_and_tests();
    locks(&lock, heap);
    locks(heap + 1, &count);
    for (size_t len = 1; len <= LONG_ARRAY; len *= LONG_ARRAY) {
        fence_holds(variables, heap, len);
        fence_holds(heap, &flag, len);
    }
    shmem_ctx_t private;
    CHECK(shmem_ctx_create(SHMEM_CTX_PRIVATE, &private) == 0);
    progress_without_calls(SHMEM_CTX_DEFAULT, &flag);
    progress_without_calls(private, &flag);
    progress_without_calls(SHMEM_CTX_DEFAULT, heap);

    /* PE 0 is in shmem_finalize by now, or soon. */
    for (long i = 0; me == 1 && i < 200; i++)
        CHECK(shmem_long_atomic_fetch_inc(&variables[5], 0) == i);
    return finish();
}
