/* A whole program: a seven-point stencil on a periodic 3-D grid, for any number of ranks. An
 * operation is one step, in which the six faces travel by messages, or by puts between fences.
 *
 * The grid holds a wave that each step only scales, so the result is known everywhere. */
#include "common.h"

#include <math.h>

enum { INNER = 32, SIDE = INNER + 2, CELLS = SIDE * SIDE * SIDE, STEPS = 200, SAMPLES = 7 };

static MPI_Comm grid;
static int shape[3], place[3], neighbours[3][2];
static MPI_Datatype faces[3];
static const int STRIDES[3] = {SIDE * SIDE, SIDE, 1};

static double angle(int axis)
{
    return 2 * M_PI / (INNER * shape[axis]);
}

static double wave(int cell)
{
    double phase = 0;

    for (int axis = 0; axis < 3; axis++)
        phase += angle(axis) * (place[axis] * INNER + cell / STRIDES[axis] % SIDE);
    return sin(phase);
}

/* The first cell of the face at this index of an axis. */
static int face(int axis, int index)
{
    return STRIDES[0] + STRIDES[1] + STRIDES[2] + (index - 1) * STRIDES[axis];
}

static void exchange(double *cells, MPI_Aint offset, bool by_puts)
{
    MPI_Request requests[12];
    int count = 0;

    if (by_puts)
        MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
    for (int axis = 0; axis < 3; axis++)
        for (int is_up = 0; is_up < 2; is_up++) {
            int to = neighbours[axis][is_up], halo = face(axis, is_up ? 0 : INNER + 1);
            double *edge = cells + face(axis, is_up ? INNER : 1);

            if (by_puts) {
                MPI_Put(edge, 1, faces[axis], to, starts[to] + offset + halo * sizeof *cells, 1,
                        faces[axis], window);
                continue;
            }
            MPI_Irecv(cells + halo, 1, faces[axis], neighbours[axis][!is_up], 2 * axis + is_up, grid,
                      &requests[count++]);
            MPI_Isend(edge, 1, faces[axis], to, 2 * axis + is_up, grid, &requests[count++]);
        }
    if (by_puts)
        MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    else
        MPI_Waitall(count, requests, (MPI_Status[12]){0});
}

#define EACH_INNER(cell)                 \
    for (int x = 1; x <= INNER; x++)     \
        for (int y = 1; y <= INNER; y++) \
            for (int row = x * STRIDES[0] + y * STRIDES[1], cell = row + 1; cell <= row + INNER; cell++)

static double run(double *both, bool by_puts)
{
    double factor = 0.25, begun;

    for (int axis = 0; axis < 3; axis++)
        factor += 0.25 * cos(angle(axis));
    EACH_INNER(cell) both[cell] = wave(cell);
    MPI_Barrier(grid);
    begun = now();
    for (int step = 0; step < STEPS; step++) {
        double *restrict old = both + step % 2 * CELLS, *restrict new = both + !(step % 2) * CELLS;

        exchange(old, step % 2 * CELLS * sizeof *old, by_puts);
        EACH_INNER(c)
        new[c] = 0.25 * old[c] + 0.125 * (old[c - 1] + old[c + 1] + old[c - SIDE] + old[c + SIDE]
                                          + old[c - SIDE * SIDE] + old[c + SIDE * SIDE]);
    }
    begun = (now() - begun) / STEPS;
    factor = pow(factor, STEPS);
    EACH_INNER(cell) check(fabs(both[cell] - factor * wave(cell)) < 1e-10, "the wave");
    return begun;
}

int main(int argc, char **argv)
{
    double *both = start(argv[argc > 0], 2 * CELLS * sizeof *both, MPI_THREAD_SINGLE), times[SAMPLES];

    MPI_Dims_create(ranks, 3, shape);
    MPI_Cart_create(MPI_COMM_WORLD, 3, shape, (int[]){1, 1, 1}, 0, &grid);
    MPI_Cart_coords(grid, me, 3, place);
    for (int axis = 0; axis < 3; axis++) {
        int part[3] = {INNER, INNER, INNER};

        part[axis] = 1;
        MPI_Cart_shift(grid, axis, 1, &neighbours[axis][0], &neighbours[axis][1]);
        MPI_Type_create_subarray(3, (int[]){SIDE, SIDE, SIDE}, part, (int[3]){0}, MPI_ORDER_C, MPI_DOUBLE,
                                 &faces[axis]);
        MPI_Type_commit(&faces[axis]);
    }
    for (int by_puts = 0; by_puts < 2; by_puts++) {
        for (int i = 0; i < SAMPLES; i++)
            times[i] = run(both, by_puts);
        report(by_puts ? "halo_by_puts" : "halo_by_messages", times, SAMPLES);
    }
    return finish();
}
