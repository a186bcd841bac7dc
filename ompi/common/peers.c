/* This file tells the loss of a peer, which ends the job, from its orderly end. */
#include "host.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "ompi/communicator/communicator.h"
#include "ompi/proc/proc.h"
#include "ompi/runtime/mpiruntime.h"
#include "ompi/runtime/params.h"
#include "opal/class/opal_pointer_array.h"

/* Over a network a peer's goodbye can be read after its broken connection is. So a loss is judged
 * only when this much time has passed, and this many rounds of progress. */
enum { GRACE_MS = 200, GRACE_ROUNDS = 32 };

typedef struct host_loss {
    struct host_loss *next;
    size_t rank;
    int64_t since_ms;
    unsigned rounds;
    char cause[];
} loss_t;

size_t host_fenced_ranks;
loss_t *host_losses;

static ferry_engine_t *watched;
static ferry_loss_listener_t *listener;
/* A loss can be reported on any thread, whatever the host's thread level. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* For each peer that MPI_Finalize does not wait for, these hold the number of windows in common,
 * whether a message has passed, and the peer's job. */
static opal_pointer_array_t windows, contacts, jobs;

static int64_t now_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static intptr_t entry(opal_pointer_array_t *table, size_t rank)
{
    return (intptr_t)opal_pointer_array_get_item(table, (int)rank);
}

static void out_of_memory(void)
{
    opal_output(0, "ferry cannot keep track of its peers: out of memory");
    host_abort();
}

static void set_entry(opal_pointer_array_t *table, size_t rank, intptr_t value, bool adds)
{
    int code;

    pthread_mutex_lock(&lock);
    value += adds ? entry(table, rank) : 0;
    code = opal_pointer_array_set_item(table, (int)rank, (void *)value);
    pthread_mutex_unlock(&lock);
    if (code != OPAL_SUCCESS)
        out_of_memory();
}

void host_count_window(size_t rank, int change)
{
    set_entry(&windows, rank, change, true);
}

void host_note_job(size_t rank, uint32_t job)
{
    if (rank >= host_fenced_ranks)
        set_entry(&jobs, rank, job, false);
}

void host_note_unfenced_contact(size_t rank)
{
    if (!entry(&contacts, rank))
        set_entry(&contacts, rank, true, false);
}

static void on_loss(void *unused, const ferry_context_t *context, size_t rank, const char *cause)
{
    loss_t *loss = malloc(sizeof *loss + strlen(cause) + 1);

    (void)unused, (void)context;
    if (!loss) {
        out_of_memory();
        return;
    }
    *loss = (loss_t){.rank = rank, .since_ms = now_ms()};
    strcpy(loss->cause, cause);
    pthread_mutex_lock(&lock);
    loss->next = host_losses;
    __atomic_store_n(&host_losses, loss, __ATOMIC_RELAXED);
    pthread_mutex_unlock(&lock);
}

static bool has_member_of(ompi_group_t *group, uint32_t job)
{
    for (int i = 0; group && i < ompi_group_size(group); i++)
        if (ompi_group_get_proc_name(group, i).jobid == job)
            return true;
    return false;
}

static bool is_connected(uint32_t job)
{
    opal_pointer_array_t *all = &ompi_mpi_communicators;
    bool is_found = false;

    OPAL_THREAD_LOCK(&all->lock);
    for (int i = 0; i < all->size && !is_found; i++) {
        ompi_communicator_t *comm = all->addr[i];

        is_found = comm && OMPI_COMM_IS_DYNAMIC(comm)
                   && (has_member_of(comm->c_remote_group, job)
                       || has_member_of(comm->c_local_group, job));
    }
    OPAL_THREAD_UNLOCK(&all->lock);
    return is_found;
}

/* MPI_Finalize still waits for connected jobs. After MPI_Comm_disconnect they are independent. */
static bool depends_on(size_t rank)
{
    bool has_window = entry(&windows, rank) > 0, has_talked = entry(&contacts, rank);

    if (rank < (size_t)ompi_proc_world_size())
        return !host_is_finalizing() && (rank < host_fenced_ranks || has_window || has_talked);
    return has_window || (has_talked && is_connected(entry(&jobs, rank)));
}

static bool is_harmless(size_t rank)
{
    bool left = false;

    return !depends_on(rank)
           || (ferry_peer_left_in_order(watched, rank, &left) == FERRY_OK && left);
}

bool host_examine_failure(const char *component, ferry_status_t status)
{
    int64_t now = now_ms();
    bool has_failed = false;

    /* The listener is told of each loss, and a context that is in use is progressed by its user. */
    if (status != FERRY_OK && status != FERRY_ERROR_PEER_LOST && status != FERRY_ERROR_IN_USE) {
        host_report(component, "cannot make progress");
        return !host_is_finalizing();
    }
    pthread_mutex_lock(&lock);
    for (loss_t **link = &host_losses, *loss; (loss = *link) != NULL;) {
        bool is_due = ++loss->rounds >= GRACE_ROUNDS && now - loss->since_ms >= GRACE_MS;

        if (!is_due) {
            link = &loss->next;
            continue;
        }
        if (!is_harmless(loss->rank)) {
            opal_output(0, "%s ends the job: %s", component, loss->cause);
            has_failed = true;
        }
        __atomic_store_n(link, loss->next, __ATOMIC_RELAXED);
        free(loss);
    }
    pthread_mutex_unlock(&lock);
    return has_failed;
}

ferry_status_t host_watch_peers(ferry_engine_t *engine)
{
    /* A program that has only sessions never calls MPI_Finalize. */
    bool has_fence = !ompi_async_mpi_finalize && ompi_mpi_state != OMPI_MPI_STATE_NOT_INITIALIZED;

    host_fenced_ranks = has_fence ? ompi_proc_world_size() : 0;
    watched = engine;
    OBJ_CONSTRUCT(&windows, opal_pointer_array_t);
    OBJ_CONSTRUCT(&contacts, opal_pointer_array_t);
    OBJ_CONSTRUCT(&jobs, opal_pointer_array_t);
    return ferry_on_loss(engine, on_loss, NULL, &listener);
}

void host_stop_watching_peers(void)
{
    if (!watched)
        return;
    ferry_loss_listener_free(listener);
    listener = NULL;
    watched = NULL;
    pthread_mutex_lock(&lock);
    for (loss_t *next; host_losses; host_losses = next) {
        next = host_losses->next;
        free(host_losses);
    }
    pthread_mutex_unlock(&lock);
    OBJ_DESTRUCT(&windows);
    OBJ_DESTRUCT(&contacts);
    OBJ_DESTRUCT(&jobs);
}
