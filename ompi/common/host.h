/* What both components need of Open MPI, and the engine that they share. */
#ifndef FERRY_OMPI_HOST_H
#define FERRY_OMPI_HOST_H

#include "ompi_config.h"

#include "ferry.h"

/* The first thing that a component does: it registers `ferry_config`, unless the host is of
 * another release series, whose structs differ. Returns an Open MPI code. */
int host_register(const char *component);

/* Opens the process's engine, or takes one more reference to it. NULL after saying why not. */
ferry_engine_t *host_open_engine(const char *component);
void host_close_engine(ferry_engine_t *engine);

/* Prints ferry's last error. */
void host_report(const char *component, const char *what);

#endif
