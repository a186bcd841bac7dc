/* These are the calls that move data. */
#include "osc_ferry.h"

#include "ompi/op/op.h"

#define TARGET int rank, ptrdiff_t displacement, count_t target_count, ompi_datatype_t *target_type
#define ARGUMENTS(use) rank, displacement, target_count, datatype_for(target_type, use)

/* This keeps a general case out of line, so that the common case needs no large stack frame. */
#define NOINLINE __attribute__((noinline)) static

enum { NO_SUCH_OP = 255 };

static inline uint32_t op_for(ompi_op_t *op)
{
    switch (op->op_type) {
    case OMPI_OP_SUM: return FERRY_OP_SUM;
    case OMPI_OP_PROD: return FERRY_OP_PRODUCT;
    case OMPI_OP_MIN: return FERRY_OP_MIN;
    case OMPI_OP_MAX: return FERRY_OP_MAX;
    case OMPI_OP_LAND: return FERRY_OP_LOGICAL_AND;
    case OMPI_OP_LOR: return FERRY_OP_LOGICAL_OR;
    case OMPI_OP_LXOR: return FERRY_OP_LOGICAL_XOR;
    case OMPI_OP_BAND: return FERRY_OP_BIT_AND;
    case OMPI_OP_BOR: return FERRY_OP_BIT_OR;
    case OMPI_OP_BXOR: return FERRY_OP_BIT_XOR;
    case OMPI_OP_MINLOC: return FERRY_OP_MINLOC;
    case OMPI_OP_MAXLOC: return FERRY_OP_MAXLOC;
    case OMPI_OP_REPLACE: return FERRY_OP_REPLACE;
    default: return op == MPI_NO_OP ? FERRY_OP_NO_OP : NO_SUCH_OP;
    }
}

static inline use_t use_for(uint32_t op)
{
    return op == FERRY_OP_REPLACE || op == FERRY_OP_NO_OP ? AS_ELEMENTS : AS_NUMBERS;
}

/* A type without arithmetic is untyped to ferry, which then blames the type and not the operation. */
static inline bool lacks_arithmetic(ferry_status_t status, uint32_t op, ompi_datatype_t *type,
                                    ompi_win_t *win)
{
    if (OPAL_LIKELY(status != FERRY_ERROR_TYPE) || use_for(op) != AS_NUMBERS
        || !(type = datatype_without_arithmetic(type)))
        return false;
    if (win->error_handler == MPI_ERRORS_ARE_FATAL)
        opal_output(0, COMPONENT " supports only MPI_REPLACE and MPI_NO_OP on %s", type->name);
    return true;
}

/* Tells whether both sides are the same adjacent bytes. Predefined pairs may have padding. */
static inline bool is_plain(count_t count, ompi_datatype_t *type, count_t target_count,
                            ompi_datatype_t *target_type)
{
    return type == target_type && count == target_count && ompi_datatype_is_predefined(type)
           && (ptrdiff_t)type->super.size == type->super.ub;
}

NOINLINE int put_items(const void *source, count_t count, ompi_datatype_t *type, TARGET, ompi_win_t *win)
{
    return outcome(win, ferry_window_put(window_of(win), NULL, source, count,
                                         datatype_for(type, AS_BYTES), ARGUMENTS(AS_BYTES), NULL));
}

static int put(const void *source, count_t count, ompi_datatype_t *type, TARGET, ompi_win_t *win)
{
    if (refuses(source, count, type))
        return MPI_ERR_BUFFER;
    if (!is_plain(count, type, target_count, target_type))
        return put_items(source, count, type, rank, displacement, target_count, target_type, win);
    return outcome(win, ferry_window_put_bytes(window_of(win), NULL, source,
                                               count * type->super.size, rank, displacement));
}

NOINLINE int get_items(void *result, count_t count, ompi_datatype_t *type, TARGET, ompi_win_t *win)
{
    return outcome(win, ferry_window_get(window_of(win), NULL, result, count,
                                         datatype_for(type, AS_BYTES), ARGUMENTS(AS_BYTES), NULL));
}

static int get(void *result, count_t count, ompi_datatype_t *type, TARGET, ompi_win_t *win)
{
    if (refuses(result, count, type))
        return MPI_ERR_BUFFER;
    if (!is_plain(count, type, target_count, target_type))
        return get_items(result, count, type, rank, displacement, target_count, target_type, win);
    return outcome(win, ferry_window_get_bytes(window_of(win), NULL, result,
                                               count * type->super.size, rank, displacement));
}

NOINLINE int accumulate_items(const void *source, count_t count, ompi_datatype_t *type, TARGET,
                           ompi_op_t *op, ompi_win_t *win)
{
    uint32_t code = op_for(op);
    use_t use = use_for(code);
    ferry_status_t status;

    if (code == NO_SUCH_OP)
        return MPI_ERR_OP;
    status = ferry_window_accumulate(window_of(win), NULL, source, count, datatype_for(type, use),
                                     ARGUMENTS(use), code);
    return lacks_arithmetic(status, code, target_type, win) ? MPI_ERR_OP : outcome(win, status);
}

static int accumulate(const void *source, count_t count, ompi_datatype_t *type, TARGET, ompi_op_t *op,
                      ompi_win_t *win)
{
    const ferry_datatype_t *known = known_datatype(type, AS_NUMBERS);

    if (refuses(source, count, type))
        return MPI_ERR_BUFFER;
    if (!known || op != MPI_SUM || type != target_type || count != 1 || target_count != 1)
        return accumulate_items(source, count, type, rank, displacement, target_count, target_type,
                                op, win);
    return outcome(win, ferry_window_accumulate_one(window_of(win), NULL, source, NULL, known, rank,
                                                    displacement, FERRY_OP_SUM, NULL));
}

/* Under MPI_NO_OP the source's type may be anything, even MPI_DATATYPE_NULL. */
static inline ferry_status_t fetch(const void *source, count_t count, ompi_datatype_t *type,
                                   void *result, count_t result_count, ompi_datatype_t *result_type,
                                   TARGET, uint32_t op, ompi_win_t *win, ferry_completion_t *done)
{
    use_t use = use_for(op);

    return ferry_window_get_accumulate(
        window_of(win), NULL, source, count, op == FERRY_OP_NO_OP ? NULL : datatype_for(type, use),
        result, result_count, datatype_for(result_type, use), ARGUMENTS(use), op, done);
}

NOINLINE int get_accumulate(const void *source, count_t count, ompi_datatype_t *type, void *result,
                         count_t result_count, ompi_datatype_t *result_type, TARGET, ompi_op_t *op,
                         ompi_win_t *win)
{
    uint32_t code = op_for(op);
    ferry_status_t status;

    if (code == NO_SUCH_OP)
        return MPI_ERR_OP;
    if (refuses(source, op == MPI_NO_OP ? 0 : count, type) || refuses(result, result_count, result_type))
        return MPI_ERR_BUFFER;
    status = fetch(source, count, type, result, result_count, result_type, rank, displacement,
                   target_count, target_type, code, win, NULL);
    return lacks_arithmetic(status, code, target_type, win) ? MPI_ERR_OP : outcome(win, status);
}

static int fetch_and_op(const void *source, void *result, ompi_datatype_t *type, int rank,
                        ptrdiff_t displacement, ompi_op_t *op, ompi_win_t *win)
{
    const ferry_datatype_t *known = known_datatype(type, AS_NUMBERS);

    if (!known || op != MPI_SUM || !result || (HOST_KNOWS_GPUS && checks_buffers))
        return get_accumulate(source, 1, type, result, 1, type, rank, displacement, 1, type, op, win);
    return outcome(win, ferry_window_accumulate_one(window_of(win), NULL, source, result, known, rank,
                                                    displacement, FERRY_OP_SUM, NULL));
}

static int compare_and_swap(const void *value, const void *expected, void *result,
                            ompi_datatype_t *type, int rank, ptrdiff_t displacement,
                            ompi_win_t *win)
{
    if (refuses(value, 1, type) || refuses(expected, 1, type) || refuses(result, 1, type))
        return MPI_ERR_BUFFER;
    return outcome(win, ferry_window_compare_swap(window_of(win), NULL, expected, value, result,
                                                  datatype_for(type, AS_NUMBERS), rank,
                                                  displacement, NULL));
}

static int rput(const void *source, count_t count, ompi_datatype_t *type, TARGET, ompi_win_t *win,
                ompi_request_t **request)
{
    ferry_completion_t *done = NULL;
    ferry_status_t status;

    if (refuses(source, count, type))
        return MPI_ERR_BUFFER;
    if ((status = ferry_completion_new(&done)) == FERRY_OK)
        status = ferry_window_put(window_of(win), NULL, source, count, datatype_for(type, AS_BYTES),
                                  ARGUMENTS(AS_BYTES), done);
    return request_finish(win, status, done, request);
}

static int rget(void *result, count_t count, ompi_datatype_t *type, TARGET, ompi_win_t *win,
                ompi_request_t **request)
{
    ferry_completion_t *done = NULL;
    ferry_status_t status;

    if (refuses(result, count, type))
        return MPI_ERR_BUFFER;
    if ((status = ferry_completion_new(&done)) == FERRY_OK)
        status = ferry_window_get(window_of(win), NULL, result, count, datatype_for(type, AS_BYTES),
                                  ARGUMENTS(AS_BYTES), done);
    return request_finish(win, status, done, request);
}

/* An accumulate has copied its source when it returns. */
static int raccumulate(const void *source, count_t count, ompi_datatype_t *type, TARGET, ompi_op_t *op,
                       ompi_win_t *win, ompi_request_t **request)
{
    *request = &ompi_request_empty;
    return with_host_progress(
        accumulate(source, count, type, rank, displacement, target_count, target_type, op, win));
}

static int rget_accumulate(const void *source, count_t count, ompi_datatype_t *type, void *result,
                           count_t result_count, ompi_datatype_t *result_type, TARGET, ompi_op_t *op,
                           ompi_win_t *win, ompi_request_t **request)
{
    uint32_t code = op_for(op);
    ferry_completion_t *done = NULL;
    ferry_status_t status;

    if (code == NO_SUCH_OP)
        return MPI_ERR_OP;
    if (refuses(source, op == MPI_NO_OP ? 0 : count, type) || refuses(result, result_count, result_type))
        return MPI_ERR_BUFFER;
    if ((status = ferry_completion_new(&done)) == FERRY_OK)
        status = fetch(source, count, type, result, result_count, result_type, rank, displacement,
                       target_count, target_type, code, win, done);
    if (lacks_arithmetic(status, code, target_type, win)) {
        ferry_completion_free(done);
        return MPI_ERR_OP;
    }
    return request_finish(win, status, done, request);
}

void operations_install(ompi_osc_base_module_t *module)
{
    module->osc_put = put;
    module->osc_get = get;
    module->osc_accumulate = accumulate;
    module->osc_get_accumulate = get_accumulate;
    module->osc_fetch_and_op = fetch_and_op;
    module->osc_compare_and_swap = compare_and_swap;
    module->osc_rput = rput;
    module->osc_rget = rget;
    module->osc_raccumulate = raccumulate;
    module->osc_rget_accumulate = rget_accumulate;
}
