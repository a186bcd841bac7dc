/* MPI's one-sided calls on three ranks. With the argument `basics`, only what every osc has. */
#include <complex.h>
#include <mpi.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#define EXPLAIN fprintf(stderr, "rank %d, flavor %d\n", rank, flavor)
#include "check.h"
#define FAILS(call, expected) CHECK(class_of(call) == (expected))

enum { BYTES = 1 << 18, ROUNDS = 200 };

static int rank, size, flavor, next, previous;
static MPI_Win win;
static char *own;
static MPI_Aint starts[3];

static int class_of(int code)
{
    MPI_Error_class(code, &code);
    return code;
}

static void open_window(MPI_Comm comm, MPI_Info info)
{
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    next = (rank + 1) % size, previous = (rank + size - 1) % size;
    starts[rank] = 0;
    if (flavor == MPI_WIN_FLAVOR_ALLOCATE) {
        MPI_Win_allocate(BYTES, 1, info, comm, &own, &win);
    } else if (flavor == MPI_WIN_FLAVOR_SHARED) {
        MPI_Win_allocate_shared(BYTES, 1, info, comm, &own, &win);
    } else if (own = malloc(BYTES), flavor == MPI_WIN_FLAVOR_CREATE) {
        MPI_Win_create(own, BYTES, 1, info, comm, &win);
    } else {
        MPI_Win_create_dynamic(info, comm, &win);
        MPI_Win_attach(win, own, BYTES);
        MPI_Get_address(own, &starts[rank]);
    }
    memset(own, 0, BYTES);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_AINT, starts, 1, MPI_AINT, comm);
}

static void close_window(void)
{
    MPI_Win_free(&win);
    if (flavor == MPI_WIN_FLAVOR_CREATE || flavor == MPI_WIN_FLAVOR_DYNAMIC)
        free(own);
}

static void layouts(void)
{
    static int items[BYTES / 8], back[BYTES / 4];
    int *words = (int *)own, count = BYTES / 8;
    MPI_Datatype every_second, copy;
    MPI_Request requests[2];

    for (int i = 0; i < count; i++)
        items[i] = i + rank;
    MPI_Type_vector(count, 1, 2, MPI_INT, &every_second);
    MPI_Type_commit(&every_second);
    MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
    MPI_Put(items, count, MPI_INT, next, starts[next], 1, every_second, win);
    MPI_Type_dup(every_second, &copy);
    MPI_Type_free(&every_second);
    MPI_Accumulate(items, count, MPI_INT, previous, starts[previous] + 4, 1, copy, MPI_SUM, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    for (int i = 0; i < count; i++)
        CHECK(words[2 * i] == i + previous && words[2 * i + 1] == i + next);

    MPI_Win_lock_all(0, win);
    MPI_Rget(back, 1, copy, next, starts[next], 1, copy, win, &requests[0]);
    MPI_Rget_accumulate(items, count, MPI_INT, back + 1, 1, copy, previous, starts[previous] + 4, 1,
                        copy, MPI_NO_OP, win, &requests[1]);
    MPI_Type_free(&copy);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < 2 * count; i++)
        CHECK(back[i] == i / 2 + rank);
    MPI_Win_unlock_all(win);
}

/* The same predefined type on both sides goes as plain bytes, unless it has padding. */
static void like_for_like(void)
{
    const struct {
        MPI_Datatype type;
        int extent, gap_start, gap_end;
    } cases[] = {{MPI_INT, 4, 0, 0}, {MPI_DOUBLE_INT, 16, 12, 16}, {MPI_SHORT_INT, 8, 2, 4}};
    enum { ROOM = 64 };
    char source[ROOM], back[ROOM];

    memset(source, 1 + rank, ROOM);
    for (int i = 0; i < 3; i++) {
        MPI_Datatype type = cases[i].type;
        MPI_Aint at = starts[next] + i * ROOM;

        memset(back, 0, ROOM);
        MPI_Win_fence(0, win);
        MPI_Put(source, 3, type, next, at, 3, type, win);
        MPI_Put(NULL, 0, type, next, at, 0, type, win);
        MPI_Win_fence(0, win);
        MPI_Get(back, 2, type, next, at, 2, type, win);
        MPI_Get(NULL, 0, type, next, at, 0, type, win);
        MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
        for (int byte = 0; byte < ROOM; byte++) {
            int item = byte / cases[i].extent, inside = byte % cases[i].extent;
            bool is_data = inside < cases[i].gap_start || inside >= cases[i].gap_end;

            CHECK(own[i * ROOM + byte] == (is_data && item < 3 ? 1 + previous : 0));
            CHECK(back[byte] == (is_data && item < 2 ? 1 + rank : 0));
        }
    }
}

static void *count_up(void *unused)
{
    int64_t one = 1, old, last = -1;

    for (int round = 0; round < ROUNDS; round++, last = old) {
        MPI_Fetch_and_op(&one, &old, MPI_INT64_T, 0, starts[0], MPI_SUM, win);
        MPI_Win_flush(0, win);
        CHECK(old > last);
    }
    return unused;
}

/* Single words have a short path of their own, which must exclude longer accumulates too. */
static void words_and_blocks(void)
{
    int64_t one = 1, old, next_value, ones[2] = {1, 1}, seen = 0;
    int halves[2] = {1, 1};
    double fractions[2] = {0.5, 0.5};

    MPI_Win_lock_all(0, win);
    for (int round = 0; round < ROUNDS; round++) {
        int length = 1 + (round + rank) % 2;

        MPI_Accumulate(ones, length, MPI_INT64_T, 0, starts[0], length, MPI_INT64_T, MPI_SUM, win);
        MPI_Accumulate(halves, length, MPI_INT, 0, starts[0] + 16, length, MPI_INT, MPI_SUM, win);
        MPI_Accumulate(fractions, length, MPI_DOUBLE, 0, starts[0] + 24, length, MPI_DOUBLE, MPI_SUM,
                       win);
        MPI_Fetch_and_op(&one, &old, MPI_INT64_T, 0, starts[0], MPI_SUM, win);
        MPI_Win_flush(0, win);
        do {
            old = seen, next_value = seen + 1;
            MPI_Compare_and_swap(&next_value, &old, &seen, MPI_INT64_T, 0, starts[0] + 40, win);
            MPI_Win_flush(0, win);
        } while (seen != old);
    }
    MPI_Win_unlock_all(win);
    MPI_Win_fence(0, win);
    if (rank == 0) {
        int all = ROUNDS * size, *ints = (int *)own + 4;
        int64_t *words = (int64_t *)own;
        double *doubles = (double *)own + 3;

        CHECK(words[0] == 2 * all && words[1] == all / 2 && words[5] == all);
        CHECK(ints[0] == all && ints[1] == all / 2);
        CHECK(doubles[0] == all * 0.5 && doubles[1] == all * 0.25);
    }
}

static void threads(void)
{
    pthread_t thread;

    MPI_Win_lock_all(0, win);
    pthread_create(&thread, NULL, count_up, NULL);
    count_up(NULL);
    pthread_join(thread, NULL);
    MPI_Win_unlock_all(win);
    MPI_Win_fence(0, win);
    CHECK(*(int64_t *)own == (rank == 0 ? 2 * ROUNDS * size : 0));
}

static void neighbours(void)
{
    MPI_Group all, origin, target;
    int flag = 0, expected = 0, mark = rank + 1, old = -1;

    MPI_Win_get_group(win, &all);
    MPI_Group_incl(all, 1, &previous, &origin);
    MPI_Group_incl(all, 1, &next, &target);
    MPI_Win_post(origin, 0, win);
    MPI_Win_start(target, 0, win);
    MPI_Compare_and_swap(&mark, &expected, &old, MPI_INT, next, starts[next], win);
    MPI_Win_complete(win);
    while (!flag)
        MPI_Win_test(win, &flag);
    CHECK(old == 0 && *(int *)own == previous + 1);
}

/* Stores `first`, combines `second` into it, and compares what is then there as `old`. */
#define COMBINES(type, datatype, op, first, second, verdict)                               \
    do {                                                                                   \
        type values[2] = {first, second}, old;                                             \
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, win);                                    \
        MPI_Accumulate(values, 1, datatype, next, starts[next], 1, datatype, MPI_REPLACE, win); \
        MPI_Accumulate(values + 1, 1, datatype, next, starts[next], 1, datatype, op, win); \
        MPI_Fetch_and_op(NULL, &old, datatype, next, starts[next], MPI_NO_OP, win);        \
        MPI_Win_unlock(next, win);                                                         \
        CHECK(verdict);                                                                    \
    } while (0)
#define GIVES(type, datatype, op, first, second, result) \
    COMBINES(type, datatype, op, first, second, old == (result))
#define LOCATES(value_type, index_type, datatype)                                          \
    do {                                                                                   \
        typedef struct { value_type value; index_type index; } pair_t;                     \
        pair_t low = {-2, 7}, high = {1, 3};                                               \
        COMBINES(pair_t, datatype, MPI_MINLOC, high, low, old.value == -2 && old.index == 7); \
    } while (0)

static void predefined(void)
{
    GIVES(signed char, MPI_SIGNED_CHAR, MPI_MAX, -1, 1, 1);
    GIVES(unsigned char, MPI_UNSIGNED_CHAR, MPI_MAX, 200, 1, 200);
    GIVES(unsigned char, MPI_BYTE, MPI_BXOR, 5, 3, 6);
    GIVES(short, MPI_SHORT, MPI_MIN, -300, 1, -300);
    GIVES(uint16_t, MPI_UINT16_T, MPI_MIN, 60000, 1, 1);
    GIVES(unsigned, MPI_UNSIGNED, MPI_MAX, 1u << 31, 1, 1u << 31);
    GIVES(int, MPI_INTEGER, MPI_BAND, 6, 3, 2);
    GIVES(int, MPI_LOGICAL, MPI_LOR, 0, 1, 1);
    GIVES(long, MPI_LONG, MPI_PROD, -(1L << 40), 3, -(3L << 40));
    GIVES(unsigned long, MPI_UNSIGNED_LONG, MPI_MAX, 1UL << 63, 1, 1UL << 63);
    GIVES(MPI_Aint, MPI_AINT, MPI_BOR, 4, 1, 5);
    GIVES(bool, MPI_C_BOOL, MPI_LXOR, true, true, false);
    GIVES(int, MPI_INT, MPI_LAND, 4, 2, 1);
    GIVES(float, MPI_FLOAT, MPI_SUM, 0.5f, 0.25f, 0.75f);
    GIVES(float, MPI_REAL, MPI_MAX, -2.0f, -1.0f, -1.0f);
    GIVES(double, MPI_DOUBLE_PRECISION, MPI_PROD, 1.5, 3.0, 4.5);
    GIVES(long double, MPI_LONG_DOUBLE, MPI_SUM, 1.0L, 0x1p-60L, 1.0L + 0x1p-60L);
    GIVES(float complex, MPI_C_FLOAT_COMPLEX, MPI_PROD, I, I, -1);
    GIVES(double complex, MPI_DOUBLE_COMPLEX, MPI_PROD, 2 * I, I, -2);
    GIVES(long double complex, MPI_C_LONG_DOUBLE_COMPLEX, MPI_SUM, I, 1, 1 + I);
    LOCATES(float, int, MPI_FLOAT_INT);
    LOCATES(double, int, MPI_DOUBLE_INT);
    LOCATES(long, int, MPI_LONG_INT);
    LOCATES(short, int, MPI_SHORT_INT);
    LOCATES(int, int, MPI_2INT);
    LOCATES(long double, int, MPI_LONG_DOUBLE_INT);
    LOCATES(float, float, MPI_2REAL);
    LOCATES(double, double, MPI_2DOUBLE_PRECISION);
}

static void mistakes(void)
{
    double value = 1, old;
    MPI_Aint length;
    void *base;
    int unit, code;

    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    FAILS(MPI_Put(&value, 1, MPI_DOUBLE, next, starts[next], 1, MPI_DOUBLE, win), MPI_ERR_RMA_SYNC);
    FAILS(MPI_Win_unlock(next, win), MPI_ERR_RMA_SYNC);
    FAILS(MPI_Win_complete(win), MPI_ERR_RMA_SYNC);
    FAILS(MPI_Win_shared_query(win, 0, &length, &unit, &base),
          flavor != MPI_WIN_FLAVOR_DYNAMIC ? MPI_SUCCESS : MPI_ERR_RMA_FLAVOR);
    FAILS(MPI_Win_attach(win, own + 1, 8),
          flavor == MPI_WIN_FLAVOR_DYNAMIC ? MPI_ERR_RMA_ATTACH : MPI_ERR_RMA_FLAVOR);
    MPI_Win_lock_all(0, win);
    FAILS(MPI_Win_flush(size, win), MPI_ERR_RANK);
    FAILS(MPI_Fetch_and_op(&value, &old, MPI_DOUBLE, next, starts[next], MPI_BOR, win), MPI_ERR_OP);
    code = MPI_Put(&value, 1, MPI_DOUBLE, next, starts[next] + BYTES - 4, 1, MPI_DOUBLE, win);
    FAILS(code ? code : MPI_Win_flush(next, win), MPI_ERR_RMA_RANGE);
    FAILS(MPI_Win_unlock_all(win), MPI_SUCCESS);
}

static void has_hint(const char *key, const char *expected)
{
    char value[64] = "";
    MPI_Info used;
    int found;

    MPI_Win_get_info(win, &used);
    MPI_Info_get(used, key, sizeof value - 1, value, &found);
    CHECK(found && strcmp(value, expected) == 0);
    MPI_Info_free(&used);
}

static void hints(void)
{
    MPI_Info info;

    MPI_Info_create(&info);
    MPI_Info_set(info, "no_locks", "true");
    MPI_Info_set(info, "accumulate_ordering", "rar,waw");
    MPI_Info_set(info, "same_size", "; transports=none");
    open_window(MPI_COMM_WORLD, info);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    has_hint("no_locks", "true");
    has_hint("accumulate_ordering", "rar,waw");
    FAILS(MPI_Win_lock_all(0, win), MPI_ERR_RMA_SYNC);
    MPI_Info_set(info, "no_locks", "false");
    MPI_Win_set_info(win, info);
    has_hint("no_locks", "false");
    CHECK(MPI_Win_lock_all(0, win) == MPI_SUCCESS && MPI_Win_unlock_all(win) == MPI_SUCCESS);
    close_window();
}

static void empty_parts_have_no_address(void)
{
    MPI_Aint length;
    char *first, *empty;
    int unit;

    MPI_Win_allocate_shared(rank == 1, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &own, &win);
    MPI_Win_shared_query(win, 2, &length, &unit, &empty);
    MPI_Win_shared_query(win, MPI_PROC_NULL, &length, &unit, &first);
    CHECK(!empty && first && length == 1);
    MPI_Win_free(&win);
}

int main(int argc, char **argv)
{
    void (*const parts[])(void) = {layouts, neighbours, like_for_like, words_and_blocks,
                                   threads, predefined, mistakes};
    const int flavors[] = {MPI_WIN_FLAVOR_ALLOCATE, MPI_WIN_FLAVOR_CREATE, MPI_WIN_FLAVOR_DYNAMIC,
                           MPI_WIN_FLAVOR_SHARED};
    bool basics = argc > 1 && strcmp(argv[1], "basics") == 0;
    MPI_Comm reversed_pair;
    int provided;

    MPI_Init_thread(&argc, &argv, basics ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split(MPI_COMM_WORLD, rank == 1, -rank, &reversed_pair);
    for (int i = 0; i < (basics ? 3 : 4); i++) {
        flavor = flavors[i];
        for (int part = 0; part < (basics ? 2 : 7); part++)
            for (int whole = basics; whole < 2; whole++) {
                open_window(whole ? MPI_COMM_WORLD : reversed_pair, MPI_INFO_NULL);
                parts[part]();
                close_window();
            }
        if (!basics)
            hints();
    }
    if (!basics)
        empty_parts_have_no_address();
    if (argc > 1 && strcmp(argv[1], "leave-locked") == 0) {
        open_window(MPI_COMM_WORLD, MPI_INFO_NULL);
        if (rank == 1)
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
    }
    MPI_Finalize();
    printf("rank %d is content\n", rank);
    return 0;
}
