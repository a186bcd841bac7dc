/* Arithmetic on long double, for long_double.rs. No pointer need be aligned. */

#include <float.h>
#include <stddef.h>
#include <string.h>

#define SIZE sizeof(long double)
_Static_assert(SIZE == 16 && _Alignof(long double) == 16, "long double must take 16 bytes");

/* The x87 format fills 10 bytes; storing all 16 would hand stack contents to peers. */
#define USED (LDBL_MANT_DIG == 64 ? 10 : SIZE)

static long double load(const unsigned char *from)
{
    long double value;
    memcpy(&value, from, SIZE);
    return value;
}

static void store(unsigned char *to, long double value)
{
    memcpy(to, &value, USED);
}

void ferry_long_double_from_double(unsigned char *to, double value)
{
    store(to, value);
}

double ferry_long_double_to_double(const unsigned char *from)
{
    return (double)load(from);
}

/* -1, 0 or 1 as left is below, equal to or above right; 2 if either is a NaN. */
int ferry_long_double_compare(const unsigned char *left, const unsigned char *right)
{
    long double a = load(left), b = load(right);
    return a < b ? -1 : a > b ? 1 : a == b ? 0 : 2;
}

void ferry_long_double_sum(unsigned char *target, const unsigned char *source, size_t count)
{
    for (; count > 0; count--, target += SIZE, source += SIZE)
        store(target, load(target) + load(source));
}

void ferry_long_double_product(unsigned char *target, const unsigned char *source, size_t count)
{
    for (; count > 0; count--, target += SIZE, source += SIZE)
        store(target, load(target) * load(source));
}

/* The plain formula, as for the other complex types: _Complex would treat infinities apart. */
void ferry_long_double_complex_product(unsigned char *target, const unsigned char *source,
                                       size_t count)
{
    for (; count > 0; count--, target += 2 * SIZE, source += 2 * SIZE) {
        long double a = load(target), b = load(target + SIZE);
        long double c = load(source), d = load(source + SIZE);
        store(target, a * c - b * d);
        store(target + SIZE, a * d + b * c);
    }
}
