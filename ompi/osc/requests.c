/* Each MPI request here wraps a ferry completion, and completes when that does. */
#include "osc_ferry.h"

typedef struct request {
    ompi_request_t super;
    ferry_completion_t *done;
    struct request *next;
} request_t;

OBJ_CLASS_INSTANCE(request_t, ompi_request_t, NULL, NULL);

enum { TESTS_AT_ONCE = 64 };

/* The requests in flight form a queue, oldest first, which holds a reference to each. */
static request_t *first, **end = &first;
static opal_mutex_t lock = OPAL_MUTEX_STATIC_INIT;

static void enqueue(request_t *request)
{
    request->next = NULL;
    OPAL_THREAD_LOCK(&lock);
    __atomic_store_n(end, request, __ATOMIC_RELAXED);
    end = &request->next;
    OPAL_THREAD_UNLOCK(&lock);
}

bool requests_are_open(void)
{
    return __atomic_load_n(&first, __ATOMIC_RELAXED) != NULL;
}

static request_t *dequeue(void)
{
    request_t *request;

    if (!requests_are_open())
        return NULL;
    OPAL_THREAD_LOCK(&lock);
    if ((request = first) != NULL) {
        __atomic_store_n(&first, request->next, __ATOMIC_RELAXED);
        if (!request->next)
            end = &first;
    }
    OPAL_THREAD_UNLOCK(&lock);
    return request;
}

static int release(ompi_request_t **request)
{
    OMPI_REQUEST_FINI(*request);
    OBJ_RELEASE(*request);
    *request = MPI_REQUEST_NULL;
    return OMPI_SUCCESS;
}

int request_finish(ompi_win_t *win, ferry_status_t status, ferry_completion_t *done,
                   ompi_request_t **result)
{
    request_t *request = NULL;
    bool is_done = true;

    *result = &ompi_request_empty;
    if (status == FERRY_OK)
        status = ferry_completion_test(done, &is_done);
    if (!is_done && !(request = OBJ_NEW(request_t)))
        status = ferry_wait(ferry_context_bound(engine), done);
    if (!request) {
        ferry_completion_free(done);
        return with_host_progress(outcome(win, status));
    }
    OMPI_REQUEST_INIT(&request->super, false);
    request->super.req_type = OMPI_REQUEST_WIN;
    request->super.req_state = OMPI_REQUEST_ACTIVE;
    request->super.req_status = ompi_status_empty;
    request->super.req_mpi_object.win = win;
    request->super.req_free = release;
    request->done = done;
    *result = &request->super;
    OBJ_RETAIN(request);
    enqueue(request);
    return with_host_progress(OMPI_SUCCESS);
}

int requests_progress(void)
{
    request_t *request, *put_back = NULL;
    int completed = 0;

    for (int tests = 0; tests < TESTS_AT_ONCE && (request = dequeue()) != NULL; tests++) {
        bool is_done = false;
        ferry_status_t status = ferry_completion_test(request->done, &is_done);

        if (!is_done) {
            enqueue(request);
            if (request == put_back)
                break;
            put_back = put_back ? put_back : request;
            continue;
        }
        request->super.req_status.MPI_ERROR = outcome(request->super.req_mpi_object.win, status);
        ferry_completion_free(request->done);
        ompi_request_complete(&request->super, true);
        OBJ_RELEASE(request);
        completed++;
    }
    return completed;
}
