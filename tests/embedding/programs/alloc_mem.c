/* Windows and messages on the memory of MPI_Alloc_mem. The argument says whether ranks map it. */
#include "mpi_check.h"

#include <sys/wait.h>
#include <unistd.h>

enum { WORDS = 100000, ROUNDS = 200 };

static long ours[WORDS];

static long *allocate(size_t words)
{
    long *memory;

    CHECK(MPI_Alloc_mem(words * sizeof *memory, MPI_INFO_NULL, &memory) == MPI_SUCCESS);
    return memset(memory, 0, words * sizeof *memory);
}

/* `starts` has the displacement of each rank's words, and `unit` that from one word to the next. */
static void exercise(MPI_Win window, const long *own, const MPI_Aint *starts, int unit)
{
    int next = (rank + 1) % size, before = (rank + size - 1) % size;
    long one = 1, ticket, last = -1;
    MPI_Datatype spread;

    MPI_Type_vector(1000, 1, 2, MPI_LONG, &spread);
    MPI_Type_commit(&spread);
    MPI_Win_lock_all(0, window);
    MPI_Put(ours + 3000, WORDS - 3000, MPI_LONG, next, starts[next] + 3000 * unit, WORDS - 3000, MPI_LONG,
            window);
    for (int round = 0; round < ROUNDS; round++, last = ticket) {
        MPI_Accumulate(ours, 1000, MPI_LONG, 0, starts[0] + 2 * unit, 1, spread, MPI_SUM, window);
        MPI_Fetch_and_op(&one, &ticket, MPI_LONG, 0, starts[0], MPI_SUM, window);
        MPI_Win_flush(0, window);
        CHECK(ticket > last);
    }
    MPI_Win_unlock_all(window);
    MPI_Win_fence(0, window);
    for (int i = 3000; i < WORDS; i++)
        CHECK(own[i] == before + i);
    for (int i = 0; rank == 0 && i < 1000; i++)
        CHECK(own[2 + 2 * i] == ROUNDS * (size * i + size * (size - 1) / 2) && own[3 + 2 * i] == 0);
    MPI_Get(&ticket, 1, MPI_LONG, 0, starts[0], 1, MPI_LONG, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    CHECK(ticket == ROUNDS * size);
}

static void created(bool is_mapped, bool is_mixed)
{
    MPI_Aint starts[16] = {0}, length;
    long *memory = allocate(WORDS + 1), *own = memory + 1, *theirs;
    MPI_Win window;
    int unit;

    sprintf(subject, "a created window, mixed %d", is_mixed);
    if (is_mixed && rank == 1)
        own = calloc(WORDS, sizeof *own);
    MPI_Win_create(own, sizeof ours, sizeof *own, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_shared_query(window, 0, &length, &unit, &theirs);
    CHECK((length > 0) == (is_mapped || rank == 0));
    exercise(window, own, starts, 1);
    CHECK(length == 0 || theirs[0] == ROUNDS * size);
    MPI_Win_free(&window);
    MPI_Free_mem(memory);
}

/* The second round attaches other memory, in two pieces that a put and the accumulates span. */
static void dynamic(void)
{
    MPI_Aint starts[16], start;
    MPI_Win window;

    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    for (int first = WORDS; first > 0; first -= WORDS - 1000) {
        long *own = allocate(WORDS);
        int code;

        sprintf(subject, "a dynamic window whose first piece has %d words", first);
        MPI_Win_attach(window, own, first * sizeof *own);
        if (first < WORDS)
            MPI_Win_attach(window, own + first, (WORDS - first) * sizeof *own);
        MPI_Get_address(own, &start);
        MPI_Allgather(&start, 1, MPI_AINT, starts, 1, MPI_AINT, MPI_COMM_WORLD);
        exercise(window, own, starts, sizeof *own);
        MPI_Win_detach(window, own);
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window);
        code = MPI_Put(ours + 1, 1, MPI_LONG, 0, starts[0], 1, MPI_LONG, window);
        CHECK(MPI_Win_unlock(0, window) != MPI_SUCCESS || code != MPI_SUCCESS);
        MPI_Barrier(MPI_COMM_WORLD);
        CHECK(own[0] == (rank == 0 ? ROUNDS * size : 0));
        if (first < WORDS)
            MPI_Win_detach(window, own + first);
        MPI_Free_mem(own);
    }
    MPI_Win_free(&window);
}

/* The longest has a segment of its own. */
static void messages(void)
{
    for (int words = WORDS; words <= 100 * WORDS; words *= 10) {
        long *sent = allocate(words), *got = allocate(words);
        int before = (rank + size - 1) % size;

        sprintf(subject, "a message of %d words", words);
        for (int i = 0; i < words; i++)
            sent[i] = rank + i;
        MPI_Sendrecv(sent, words, MPI_LONG, (rank + 1) % size, 0, got, words, MPI_LONG, before, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Free_mem(sent);
        for (int i = 0; i < words; i++)
            CHECK(got[i] == before + i);
        MPI_Free_mem(got);
    }
}

static void a_child_frees_nothing_of_its_parent(void)
{
    long *small = allocate(1), *large = allocate(5000000);
    int status;

    *small = *large = 7;
    if (fork() == 0) {
        MPI_Free_mem(small);
        MPI_Free_mem(large);
        allocate(1);
        _exit(0);
    }
    CHECK(wait(&status) > 0 && status == 0 && *small == 7 && *large == 7);
}

int main(int argc, char **argv)
{
    void *too_much;

    start(MPI_THREAD_SINGLE);
    for (int i = 0; i < WORDS; i++)
        ours[i] = rank + i;
    created(argc > 1 && strcmp(argv[1], "mapped") == 0, false);
    created(argc > 1 && strcmp(argv[1], "mapped") == 0, true);
    dynamic();
    messages();
    a_child_frees_nothing_of_its_parent();
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    CHECK(class_of(MPI_Alloc_mem(1l << 50, MPI_INFO_NULL, &too_much)) == MPI_ERR_NO_MEM);
    return finish();
}
