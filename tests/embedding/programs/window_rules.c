/* Uses of windows that are rare but allowed. Two ranks; the argument is `mapped` if they share memory. */
#include "mpi_check.h"

#define OK(call) CHECK((call) == MPI_SUCCESS)

static MPI_Win win;

static void no_locks_allows_an_unchecked_lock(void)
{
    MPI_Info info;
    int *cell;

    strcpy(subject, "no_locks");
    MPI_Info_create(&info);
    MPI_Info_set(info, "no_locks", "true");
    MPI_Win_allocate(sizeof *cell, sizeof *cell, info, MPI_COMM_WORLD, &cell, &win);
    OK(MPI_Win_lock_all(MPI_MODE_NOCHECK, win));
    OK(MPI_Put(&rank, 1, MPI_INT, !rank, 0, 1, MPI_INT, win));
    OK(MPI_Win_unlock_all(win));
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    CHECK(*cell == !rank);
    MPI_Win_free(&win);
    MPI_Info_free(&info);
}

/* Puts to all of the peer's `cells`, adds to them and reads them back, by address. */
static void exchange_by_address(int cells[4])
{
    int values[4] = {1, 2, 3, 4 + rank}, back[4];
    MPI_Aint addresses[2];

    MPI_Get_address(cells, &addresses[rank]);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_AINT, addresses, 1, MPI_AINT, MPI_COMM_WORLD);
    MPI_Win_lock_all(0, win);
    OK(MPI_Put(values, 4, MPI_INT, !rank, addresses[!rank], 4, MPI_INT, win));
    OK(MPI_Win_flush(!rank, win));
    OK(MPI_Accumulate(values, 4, MPI_INT, !rank, addresses[!rank], 4, MPI_INT, MPI_SUM, win));
    OK(MPI_Win_flush(!rank, win));
    OK(MPI_Get(back, 4, MPI_INT, !rank, addresses[!rank], 4, MPI_INT, win));
    OK(MPI_Win_unlock_all(win));
    OK(MPI_Win_free(&win));
    CHECK(back[0] == 2 && back[3] == 2 * (4 + rank));
    CHECK(cells[1] == 4 && cells[2] == 6 && cells[3] == 2 * (4 + !rank));
}

static void an_access_spans_adjacent_pieces(void)
{
    static int cells[4];

    strcpy(subject, "adjacent pieces");
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_attach(win, cells, sizeof *cells);
    MPI_Win_attach(win, cells + 1, 3 * sizeof *cells);
    exchange_by_address(cells);
}

static void a_window_starts_at_the_bottom(void)
{
    static int cells[4];
    MPI_Aint end;

    strcpy(subject, "MPI_BOTTOM");
    MPI_Get_address(cells + 4, &end);
    OK(MPI_Win_create(MPI_BOTTOM, end, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win));
    exchange_by_address(cells);
}

/* A part that cannot be loaded has size 0. */
static void query(int *own, bool is_mapped)
{
    MPI_Aint length;
    int unit, *part;

    *own = 10 + rank;
    MPI_Win_fence(0, win);
    OK(MPI_Win_shared_query(win, rank, &length, &unit, &part));
    CHECK(part == own && length == sizeof *own && unit == sizeof *own);
    OK(MPI_Win_shared_query(win, !rank, &length, &unit, &part));
    CHECK(length == (is_mapped ? unit : 0) && (!is_mapped || *part == 10 + !rank));
    MPI_Win_free(&win);
}

int main(int argc, char **argv)
{
    int cell, *allocated;

    start(MPI_THREAD_SINGLE);
    no_locks_allows_an_unchecked_lock();
    an_access_spans_adjacent_pieces();
    a_window_starts_at_the_bottom();
    strcpy(subject, "shared_query");
    MPI_Win_allocate(sizeof cell, sizeof cell, MPI_INFO_NULL, MPI_COMM_WORLD, &allocated, &win);
    query(allocated, argc > 1 && strcmp(argv[1], "mapped") == 0);
    MPI_Win_create(&cell, sizeof cell, sizeof cell, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    query(&cell, false);
    return finish();
}
