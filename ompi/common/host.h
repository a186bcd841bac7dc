/* Both components reach Open MPI, "the host", and their shared engine through this header. */
#ifndef FERRY_OMPI_HOST_H
#define FERRY_OMPI_HOST_H

#include "ompi_config.h"

#include "ferry.h"
#include "opal/prefetch.h"
#include "opal/util/output.h"

/* A variable that is declared hidden is reached without the global offset table. */
#pragma GCC visibility push(hidden)

/* A component calls this first. It registers `ferry_config`, unless the host is of
 * another release series, whose structs differ. Returns an Open MPI code. */
int host_register(const char *component);

/* Opens the process's engine, or takes one more reference to it. On failure it prints the cause and
 * returns NULL. */
ferry_engine_t *host_open_engine(const char *component);
void host_close_engine(ferry_engine_t *engine);

/* Prints ferry's last error. */
void host_report(const char *component, const char *what);

/* Tells whether this process is in MPI_Finalize, and the program makes no more calls. */
bool host_is_finalizing(void);
/* Ends the job, as the error callback of a pml does. */
void host_abort(void);

/* peers.c decides which lost peers end the job. Each component has its own copy of that state. */
ferry_status_t host_watch_peers(ferry_engine_t *engine);
void host_stop_watching_peers(void);

/* The engine's ranks below this wait for each other in the fence of MPI_Finalize. The unfenced ones
 * may end at any time, and ferry learns that they did so in order only if it was in contact with
 * them. So their loss counts only while `host_count_window` has a sum above 0, or after
 * `host_note_contact` for as long as the job that `host_note_job` has given is connected. */
extern size_t host_fenced_ranks;
void host_note_job(size_t rank, uint32_t job);
void host_note_unfenced_contact(size_t rank);
void host_count_window(size_t rank, int change);

static inline void host_note_contact(size_t rank)
{
    if (OPAL_UNLIKELY(rank >= host_fenced_ranks))
        host_note_unfenced_contact(rank);
}

extern struct host_loss *host_losses;
__attribute__((cold)) bool host_examine_failure(const char *component, ferry_status_t status);

/* Takes the status of each round of progress. If the job must end, it prints why and returns true. */
static inline bool host_finds_failure(const char *component, ferry_status_t status)
{
    return OPAL_UNLIKELY(status != FERRY_OK || __atomic_load_n(&host_losses, __ATOMIC_RELAXED))
           && host_examine_failure(component, status);
}

#pragma GCC visibility pop

#endif
