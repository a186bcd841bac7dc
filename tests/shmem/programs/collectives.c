/* Five PEs. Every collective, on a team and on the active set of the same PEs. */

#include "check.h"
#include <complex.h>

enum { LEN = 64 };
static long variable[LEN], source[LEN], psync[SHMEM_SYNC_SIZE], work[LEN];

/* The PEs 0, 2 and 4, as an active set. */
#define EVENS 0, 1, 3

static void expect(shmem_team_t team, long *to, size_t count, const long *values)
{
    for (size_t i = 0; i < LEN; i++)
        CHECK(to[i] == (i < count ? values[i] : 0));
    memset(to, 0, sizeof variable);
    shmem_sync(team);
}

#define EXPECT(...) \
    expect(team, to, sizeof((long[]){__VA_ARGS__}) / sizeof(long), (long[]){__VA_ARGS__})

static void among_evens(shmem_team_t team, long *to, int is_old)
{
    int pe = shmem_team_my_pe(team);
    for (int i = 0; i < LEN; i++)
        source[i] = 10 * (pe + 1) + i;

#define EITHER(old, new) do { if (is_old) old; else CHECK(new == 0); } while (0)
    EITHER(shmem_broadcast64(to, source, 2, 1, EVENS, psync), shmem_broadcast(team, to, source, 2, 1));
    is_old && pe == 1 ? EXPECT(0) : EXPECT(20, 21);
    EITHER(shmem_collect64(to, source, pe, EVENS, psync), shmem_collect(team, to, source, pe));
    EXPECT(20, 30, 31);
    EITHER(shmem_fcollect32(to, source, 4, EVENS, psync), shmem_fcollectmem(team, to, source, 16));
    EXPECT(10, 11, 20, 21, 30, 31);
    EITHER(shmem_alltoall64(to, source, 1, EVENS, psync), shmem_alltoall(team, to, source, 1));
    EXPECT(10 + pe, 20 + pe, 30 + pe);
    EITHER(shmem_alltoalls64(to, source, 2, 3, 1, EVENS, psync), shmem_alltoalls(team, to, source, 2, 3, 1));
    EXPECT(10 + 3 * pe, 0, 20 + 3 * pe, 0, 30 + 3 * pe);

#define REDUCE(op, ...)                                                 \
    EITHER(shmem_long_##op##_to_all(to, source, 2, EVENS, work, psync), \
           shmem_##op##_reduce(team, to, source, 2));                   \
    EXPECT(__VA_ARGS__)
    REDUCE(sum, 60, 63);
    REDUCE(prod, 6000, 7161);
    REDUCE(min, 10, 11);
    REDUCE(max, 30, 31);
    REDUCE(and, 0, 1);
    REDUCE(or, 30, 31);
    REDUCE(xor, 0, 1);

    shmem_long_p(to, 1, (me + 2) % 6);
    if (is_old) {
        shmem_barrier(EVENS, psync);
    } else {
        shmem_quiet();
        shmem_sync(EVENS, psync);
    }
    EXPECT(1);
    CHECK(psync[0] == SHMEM_SYNC_VALUE);
}

static void other_types(void)
{
    static long double wide;
    static double complex turn;
    static unsigned char high;
    static signed char low;
    wide = 1 + 0x1p-60L * (me == 0), turn = I, high = 60 * me, low = -me;
    shmem_sum_reduce(SHMEM_TEAM_WORLD, &wide, &wide, 1);
    shmem_prod_reduce(SHMEM_TEAM_WORLD, &turn, &turn, 1);
    shmem_max_reduce(SHMEM_TEAM_WORLD, &high, &high, 1);
    shmem_min_reduce(SHMEM_TEAM_WORLD, &low, &low, 1);
    CHECK(wide == 5 + 0x1p-60L && turn == I && high == 240 && low == -4);
    CHECK(shmem_int_sum_reduce(SHMEM_TEAM_WORLD, NULL, NULL, 0) == 0);
    CHECK(shmem_int_collect(SHMEM_TEAM_WORLD, NULL, NULL, 0) == 0);
    CHECK(shmem_int_broadcast(SHMEM_TEAM_WORLD, NULL, NULL, 0, 0) == 0);
}

static void teams(void)
{
    shmem_team_t row, column, none, owner;
    shmem_team_config_t config = {.num_contexts = 3}, got;
    shmem_ctx_t context;
    CHECK(!shmem_team_split_2d(SHMEM_TEAM_WORLD, 3, &config, SHMEM_TEAM_NUM_CONTEXTS, &row, NULL, 0, &column));
    CHECK(shmem_team_n_pes(row) == (me < 3 ? 3 : 2) && shmem_team_my_pe(column) == me / 3);
    CHECK(shmem_team_translate_pe(row, 1, SHMEM_TEAM_WORLD) == (me < 3 ? 1 : 4));
    CHECK(!shmem_team_get_config(row, SHMEM_TEAM_NUM_CONTEXTS, &got) && got.num_contexts == 3);

    CHECK(shmem_team_split_strided(row, 0, 2, 3, NULL, 0, &none) && none == SHMEM_TEAM_INVALID);
    CHECK(shmem_team_n_pes(none) == -1 && shmem_team_sync(none) != 0);
    CHECK(shmem_team_create_ctx(none, 0, &context) && context == SHMEM_CTX_INVALID);

    /* Destroying a team completes the operations of its contexts. */
    CHECK(!shmem_team_create_ctx(row, 0, &context));
    CHECK(!shmem_ctx_get_team(context, &owner) && owner == row);
    shmem_ctx_long_atomic_inc(context, variable, 0);
    shmem_team_destroy(row);
    shmem_sync_all();
    CHECK(variable[0] == (me == 0 ? 3 : me == 3 ? 2 : 0));
}

int main(void)
{
    start(SHMEM_THREAD_SERIALIZED);
    long *heap = shmem_calloc(1, sizeof variable);
    shmem_team_t evens;
    CHECK(shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 2, 3, NULL, 0, &evens) == 0);
    CHECK((evens == SHMEM_TEAM_INVALID) == me % 2);
    for (int form = 0; form < 4 && me % 2 == 0; form++)
        among_evens(evens, form < 2 ? heap : variable, form % 2);
    other_types();
    teams();
    return finish();
}
