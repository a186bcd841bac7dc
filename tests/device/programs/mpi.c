/* A GPU's memory in MPI's calls, on two ranks. The argument says whose memory it is:
 *
 *   ferry    ferry allocates it. Open MPI need not know of it, so only one-sided calls take it.
 *   driver   NVIDIA's driver does, and Open MPI is CUDA-aware.
 *   unknown  The same, but ferry does not know of it. Messages work, and one-sided calls fail. */
#include <ferry.h>
#include <mpi.h>

#define EXPLAIN
#include "../../embedding/programs/check.h"
#include "cuda.h"

enum { COUNT = 300000, SIZE = COUNT * sizeof(int) };

static int rank, other, host[COUNT], back[COUNT];
static void (*copy)(void *, const void *, size_t) = cuda_copy;

static void copy_by_ferry(void *to, const void *from, size_t length)
{
    CHECK(ferry_copy(to, from, length) == FERRY_OK);
}

static void fill(int *buffer, int first)
{
    for (int i = 0; i < COUNT; i++)
        back[i] = first + i;
    copy(buffer, back, SIZE);
}

/* Element `i * stride` is `first + i * step`. */
static void expect(const int *buffer, int count, int stride, int first, int step)
{
    copy(back, buffer, SIZE);
    for (int i = 0; i < count; i++)
        CHECK(back[i * stride] == first + i * step);
}

static MPI_Datatype every_other(int count)
{
    MPI_Datatype type;

    MPI_Type_vector(count, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    return type;
}

static int *allocate_window(MPI_Win *window)
{
    MPI_Info info;
    int *base;

    MPI_Info_create(&info);
    MPI_Info_set(info, "window_memory", "cuda");
    MPI_Win_allocate(SIZE, sizeof(int), info, MPI_COMM_WORLD, &base, window);
    MPI_Info_free(&info);
    CHECK(ferry_memory_kind(base) == FERRY_MEMORY_CUDA);
    return base;
}

static void messages(int *device)
{
    int *buffers[] = {host, device}, counts[] = {2, 1000, COUNT}, seed = 0;

    for (int pair = 1; pair < 4; pair++) {
        int *buffer = buffers[pair >> rank & 1];

        for (int i = 0; i < 3; i++) {
            fill(buffer, rank == 0 ? ++seed : -++seed);
            if (rank == 0)
                MPI_Send(buffer, counts[i], MPI_INT, 1, 0, MPI_COMM_WORLD);
            else
                MPI_Recv(buffer, counts[i], MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            expect(buffer, counts[i], 1, seed, 1);
        }
        fill(buffer, rank);
        if (rank == 0) {
            MPI_Send(buffer, 20000, MPI_INT, 1, 0, MPI_COMM_WORLD);
        } else {
            MPI_Recv(buffer, 1, every_other(20000), 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            expect(buffer, 20000, 2, 0, 1);
        }
    }
}

static void one_sided(MPI_Win window, int *exposed, int *device)
{
    fill(exposed, 0);
    fill(device, 100 + rank);
    MPI_Win_fence(0, window);
    MPI_Put(device, COUNT, MPI_INT, other, 0, COUNT, MPI_INT, window);
    MPI_Win_fence(0, window);
    expect(exposed, COUNT, 1, 100 + other, 1);
    MPI_Win_fence(0, window);
    MPI_Accumulate(device, COUNT, MPI_INT, other, 0, COUNT, MPI_INT, MPI_SUM, window);
    MPI_Win_fence(0, window);
    MPI_Get(device, 1, every_other(1000), other, 0, 1000, MPI_INT, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    expect(device, 1000, 2, 200 + 2 * rank, 2);
    MPI_Win_lock_all(0, window);
    MPI_Fetch_and_op(device + 1, device, MPI_INT, other, 5, MPI_SUM, window);
    MPI_Win_unlock_all(window);
    expect(device, 1, 1, 210 + 2 * rank, 0);
    MPI_Win_free(&window);
}

static void refusals(int *device)
{
    MPI_Win window;

    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    CHECK(MPI_Win_create(rank ? device : host, SIZE, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window) != 0);
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    CHECK(MPI_Win_attach(window, device, SIZE) == MPI_ERR_BUFFER);
    MPI_Win_lock_all(0, window);
    CHECK(MPI_Put(device, 1, MPI_INT, other, 0, 1, MPI_INT, window) == MPI_ERR_BUFFER);
    CHECK(MPI_Get(device, 1, MPI_INT, other, 0, 1, MPI_INT, window) == MPI_ERR_BUFFER);
    CHECK(MPI_Accumulate(device, 1, MPI_INT, other, 0, 1, MPI_INT, MPI_SUM, window) == MPI_ERR_BUFFER);
    CHECK(MPI_Fetch_and_op(host, device, MPI_INT, other, 0, MPI_SUM, window) == MPI_ERR_BUFFER);
    CHECK(MPI_Compare_and_swap(host, device, back, MPI_INT, other, 0, window) == MPI_ERR_BUFFER);
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
}

int main(int argc, char **argv)
{
    MPI_Win window, owner = MPI_WIN_NULL;
    int *device = strcmp(argv[1], "ferry") ? cuda_allocate("cuMemAlloc_v2", SIZE) : NULL, *exposed;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    other = 1 - rank;
    if (device) {
        messages(device);
    } else {
        copy = copy_by_ferry;
        device = allocate_window(&owner);
    }
    if (strcmp(argv[1], "unknown") == 0) {
        refusals(device);
    } else {
        exposed = allocate_window(&window);
        one_sided(window, exposed, device);
        MPI_Win_create(device, SIZE, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &window);
        one_sided(window, device, host);
    }
    if (owner != MPI_WIN_NULL)
        MPI_Win_free(&owner);
    MPI_Finalize();
    puts("the GPU's bytes have arrived");
    return 0;
}
