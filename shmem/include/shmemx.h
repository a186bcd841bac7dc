/* The standard requires this header for extensions. ferry has none. */

#include "shmem.h"
