/* Where older programs look for the header. */

#include "../shmem.h"
