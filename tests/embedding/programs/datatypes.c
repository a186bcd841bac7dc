/* Fortran's kinds in accumulates, and the layouts and memory of derived types. Two ranks. */
#include "mpi_check.h"

#include <complex.h>
#include <float.h>
#include <malloc.h>
#include <stdint.h>

enum { BYTES = 1 << 22, BLOCKS = 100000 };

static MPI_Win win;
static char *own;

static void replace(const void *value, MPI_Datatype type)
{
    CHECK(MPI_Accumulate(value, 1, type, !rank, 0, 1, type, MPI_REPLACE, win) == MPI_SUCCESS);
}

static bool holds(const void *expected, MPI_Datatype type)
{
    char seen[32];
    int length;

    MPI_Type_size(type, &length);
    CHECK(MPI_Fetch_and_op(NULL, seen, type, !rank, 0, MPI_NO_OP, win) == MPI_SUCCESS);
    MPI_Win_flush(!rank, win);
    return memcmp(seen, expected, length) == 0;
}

/* Every way to compute is refused and changes nothing, also once the type is known. */
static void only_moves(MPI_Datatype type)
{
    char value[32], old[32] = {0};
    MPI_Datatype derived;
    MPI_Request request;
    int length;

    MPI_Type_get_name(type, subject, &length);
    for (int i = 0; i < COUNT(value); i++)
        value[i] = 0x21 + i;
    MPI_Type_contiguous(1, type, &derived);
    MPI_Type_commit(&derived);
    replace(old, derived);
    for (int round = 0; round < 2; round++) {
        replace(value, type);
        CHECK(class_of(MPI_Accumulate(value, 1, type, !rank, 0, 1, type, MPI_SUM, win)) == MPI_ERR_OP);
        CHECK(class_of(MPI_Accumulate(value, 1, derived, !rank, 0, 1, derived, MPI_PROD, win))
              == MPI_ERR_OP);
        CHECK(class_of(MPI_Fetch_and_op(value, old, type, !rank, 0, MPI_SUM, win)) == MPI_ERR_OP);
        CHECK(class_of(MPI_Rget_accumulate(value, 1, type, old, 1, type, !rank, 0, 1, type, MPI_SUM,
                                           win, &request)) == MPI_ERR_OP);
        CHECK(holds(value, type));
    }
    MPI_Type_free(&derived);
}

#define ADDS(c_type, type, first, second)                                                   \
    do {                                                                                    \
        c_type a = first, b = second, sum;                                                  \
                                                                                            \
        strcpy(subject, #type);                                                             \
        replace(&a, type);                                                                  \
        CHECK(MPI_Accumulate(&b, 1, type, !rank, 0, 1, type, MPI_SUM, win) == MPI_SUCCESS); \
        MPI_Fetch_and_op(NULL, &sum, type, !rank, 0, MPI_NO_OP, win);                       \
        MPI_Win_flush(!rank, win);                                                          \
        CHECK(sum == a + b);                                                                \
    } while (0)

static void kinds(void)
{
    MPI_Datatype real_15, real_18, complex_18, integer_15;

    MPI_Type_create_f90_real(15, MPI_UNDEFINED, &real_15);
    MPI_Type_create_f90_real(18, MPI_UNDEFINED, &real_18);
    MPI_Type_create_f90_complex(18, MPI_UNDEFINED, &complex_18);
    MPI_Type_create_f90_integer(15, &integer_15);
    MPI_Win_lock_all(0, win);
    ADDS(float, MPI_REAL, 1.5f, 2.25f);
    ADDS(double complex, MPI_DOUBLE_COMPLEX, 1 + 2 * I, 3.5 - I);
    ADDS(long double, MPI_LONG_DOUBLE, 1 / 3.0L, 2.5L);
    ADDS(double, real_15, 1 / 3.0, 2.5);
    ADDS(long double, real_18, 1 / 3.0L, 2.5L);
    ADDS(long double complex, complex_18, 1 / 3.0L + I, 2.5L - 4 * I);
    ADDS(int64_t, integer_15, INT64_C(1) << 40, -5);
#if LDBL_MANT_DIG == 113
    ADDS(long double, MPI_REAL16, 1 / 3.0L, 2.5L);
    ADDS(long double complex, MPI_COMPLEX32, 1 / 3.0L + I, 2.5L - 4 * I);
#else
    only_moves(MPI_REAL16);
    /* Some builds of Open MPI lack it, and give it no size. */
    int size;

    if (MPI_Type_size(MPI_COMPLEX32, &size) == MPI_SUCCESS && size > 0)
        only_moves(MPI_COMPLEX32);
#endif
    only_moves(MPI_2COMPLEX);
    only_moves(MPI_2DOUBLE_COMPLEX);
    MPI_Win_unlock_all(win);
}

static size_t heap_in_use(void)
{
    struct mallinfo2 heap = mallinfo2();

    return heap.uordblks + heap.hblkhd;
}

/* Open MPI's own MPI_Unpack says where the data belongs. The window starts as zeros, on which `op`
 * must give the source. */
static void lands_right(const char *name, MPI_Datatype type, MPI_Datatype element, MPI_Op op)
{
    static char source[BYTES], packed[BYTES], expected[BYTES], back[BYTES];
    int length, element_size, count, at = 0;
    size_t before;

    strcpy(subject, name);
    MPI_Type_commit(&type);
    MPI_Type_size(type, &length);
    MPI_Type_size(element, &element_size);
    count = length / element_size;
    for (int i = 0; i < BYTES; i++)
        source[i] = 1 + i % 61;
    memset(expected, 0, BYTES);
    MPI_Pack(source, count, element, packed, BYTES, &at, MPI_COMM_SELF);
    at = 0;
    MPI_Unpack(packed, length, &at, expected, 1, type, MPI_COMM_SELF);

    /* With no items these only translate the type, so the lane's buffers do not count. */
    MPI_Win_fence(0, win);
    before = heap_in_use();
    CHECK(MPI_Put(source, 0, element, rank, 0, 0, type, win) == MPI_SUCCESS);
    CHECK(MPI_Accumulate(source, 0, element, rank, 0, 0, type, op, win) == MPI_SUCCESS);
    CHECK(heap_in_use() < before + BLOCKS);

    for (int accumulates = 0; accumulates < 2; accumulates++) {
        memset(own, 0, BYTES);
        MPI_Win_fence(0, win);
        CHECK((accumulates ? MPI_Accumulate(source, count, element, !rank, 0, 1, type, op, win)
                           : MPI_Put(source, count, element, !rank, 0, 1, type, win)) == MPI_SUCCESS);
        MPI_Win_fence(0, win);
        CHECK(memcmp(own, expected, BYTES) == 0);
        MPI_Win_fence(0, win);
    }
    memset(back, 0, BYTES);
    CHECK(MPI_Get(back, 1, type, !rank, 0, 1, type, win) == MPI_SUCCESS);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    CHECK(memcmp(back, expected, BYTES) == 0);
    MPI_Type_free(&type);
}

static void layouts(void)
{
    static int displacements[BLOCKS];
    MPI_Datatype type, inner, resized;

    MPI_Type_vector(BLOCKS, 2, 3, MPI_INT, &type);
    lands_right("vector", type, MPI_INT, MPI_SUM);
    MPI_Type_create_hvector(1000, 1, -6, MPI_SHORT, &inner);
    MPI_Type_create_hindexed(2, (int[]){1, 1}, (MPI_Aint[]){20000, 8000}, inner, &type);
    lands_right("descending hvectors", type, MPI_SHORT, MPI_MAX);
    MPI_Type_create_subarray(3, (int[]){300, 400, 5}, (int[]){290, 350, 2}, (int[]){3, 7, 1},
                             MPI_ORDER_C, MPI_INT, &type);
    lands_right("subarray", type, MPI_INT, MPI_SUM);
    MPI_Type_create_darray(4, 3, 2, (int[]){701, 903}, (int[]){MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_CYCLIC},
                           (int[]){2, 3}, (int[]){2, 2}, MPI_ORDER_FORTRAN, MPI_INT, &type);
    lands_right("darray", type, MPI_INT, MPI_BOR);
    MPI_Type_vector(400, 1, 500, MPI_INT, &inner);
    MPI_Type_create_resized(inner, 0, sizeof(int), &resized);
    MPI_Type_vector(100, 2, 5, resized, &type);
    lands_right("columns", type, MPI_INT, MPI_SUM);
    for (int i = 0; i < BLOCKS; i++)
        displacements[i] = i / 100 * 450 + i % 100 * 4;
    MPI_Type_create_indexed_block(BLOCKS, 3, displacements, MPI_SHORT, &type);
    lands_right("indexed rows", type, MPI_SHORT, MPI_SUM);
    MPI_Type_vector(2, 1, 2, MPI_UINT8_T, &inner);
    MPI_Type_create_indexed_block(BLOCKS, 1, displacements, inner, &type);
    lands_right("indexed vectors", type, MPI_UINT8_T, MPI_SUM);
    MPI_Type_vector(20000, 2, 3, MPI_SHORT_INT, &type);
    lands_right("pairs with a gap", type, MPI_SHORT_INT, MPI_MAXLOC);
    MPI_Type_vector(20000, 1, 2, MPI_FLOAT_INT, &type);
    lands_right("pairs without a gap", type, MPI_FLOAT_INT, MPI_MAXLOC);
    MPI_Type_vector(20000, 3, 4, MPI_2INT, &type);
    lands_right("pairs of one type", type, MPI_2INT, MPI_MAXLOC);
}

/* Its 2^50 blocks could never be listed. */
static void translation_visits_no_block(void)
{
    MPI_Datatype row, plane;

    strcpy(subject, "a vast type");
    MPI_Type_vector(1 << 25, 1, 2, MPI_INT, &row);
    MPI_Type_vector(1 << 25, 1, 2, row, &plane);
    MPI_Type_commit(&plane);
    MPI_Win_lock_all(0, win);
    CHECK(class_of(MPI_Put(own, 1, plane, !rank, 0, 1, plane, win)) == MPI_ERR_RMA_RANGE);
    CHECK(class_of(MPI_Accumulate(own, 1, plane, !rank, 0, 1, plane, MPI_SUM, win))
          == MPI_ERR_RMA_RANGE);
    MPI_Win_unlock_all(win);
}

int main(void)
{
    start(MPI_THREAD_SINGLE);
    MPI_Win_allocate(BYTES, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &own, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    kinds();
    MPI_Barrier(MPI_COMM_WORLD);
    layouts();
    translation_visits_no_block();
    MPI_Win_free(&win);
    return finish();
}
