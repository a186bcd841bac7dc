/* Open MPI's op.h includes this header, which Open MPI does not install. Nothing here calls the
 * code that uses it. */
#define OMPI_INT_2_FINT(value) ((MPI_Fint)(value))
