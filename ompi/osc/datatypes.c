/* MPI's datatypes as ferry's. Each is translated once, and kept as an attribute of the type. */
#include "osc_ferry.h"

#include <stdlib.h>
#include <sys/uio.h>

#include "ompi/attribute/attribute.h"
#include "opal/datatype/opal_convertor.h"

typedef struct {
    ferry_datatype_t *uses[USES];
} translations_t;

/* Looking an attribute up takes a global lock, so each thread remembers a few. */
typedef struct {
    ompi_datatype_t *datatype;
    const ferry_datatype_t *translation;
    unsigned long deletions;
} recent_t;
enum { RECENT = 8, RUNS_AT_ONCE = 256 };

const ferry_datatype_t *predefined_types[MOST_PREDEFINED][USES];
static int keyval = MPI_KEYVAL_INVALID;
static unsigned long deletions;
static opal_mutex_t lock = OPAL_MUTEX_STATIC_INIT;

static uint32_t scalar_of(ompi_datatype_t *type)
{
    static const struct {
        ompi_datatype_t *type;
        uint32_t scalar;
    } by_name[] = {
        {MPI_FLOAT_INT, FERRY_FLOAT_INT}, {MPI_DOUBLE_INT, FERRY_DOUBLE_INT},
        {MPI_LONG_INT, FERRY_LONG_INT},   {MPI_SHORT_INT, FERRY_SHORT_INT},
        {MPI_2INT, FERRY_INT_INT},        {MPI_LONG_DOUBLE_INT, FERRY_LONG_DOUBLE_INT},
        {MPI_2INTEGER, FERRY_INT_INT},    {MPI_2DOUBLE_PRECISION, FERRY_DOUBLE_DOUBLE},
        {MPI_2REAL, FERRY_FLOAT_FLOAT},   {MPI_C_BOOL, FERRY_BOOL},
        {MPI_CXX_BOOL, FERRY_BOOL},       {MPI_BYTE, FERRY_U8},
        {MPI_UNSIGNED_CHAR, FERRY_U8},    {MPI_UINT8_T, FERRY_U8},
        {MPI_UNSIGNED_SHORT, FERRY_U16},  {MPI_UINT16_T, FERRY_U16},
        {MPI_UNSIGNED, FERRY_U32},        {MPI_UINT32_T, FERRY_U32},
        {MPI_UNSIGNED_LONG, FERRY_U64},   {MPI_UINT64_T, FERRY_U64},
        {MPI_UNSIGNED_LONG_LONG, FERRY_U64},
    };
    static const uint32_t integers[] = {FERRY_I8, FERRY_I16, FERRY_I32, FERRY_I64};
    size_t size;

    if (!type)
        return FERRY_UNTYPED;
    for (size_t i = 0; i < sizeof by_name / sizeof *by_name; i++)
        if (by_name[i].type == type)
            return by_name[i].scalar;
    size = type->super.size;
    switch (type->super.flags & OMPI_DATATYPE_FLAG_DATA_TYPE) {
    case OMPI_DATATYPE_FLAG_DATA_COMPLEX:
        return size == 8 ? FERRY_FLOAT_COMPLEX
               : size == 16 ? FERRY_DOUBLE_COMPLEX : FERRY_LONG_DOUBLE_COMPLEX;
    case OMPI_DATATYPE_FLAG_DATA_FLOAT:
        return size == 4 ? FERRY_FLOAT : size == 8 ? FERRY_DOUBLE
               : size == 16 ? FERRY_LONG_DOUBLE : FERRY_UNTYPED;
    default:
        return size >= 1 && size <= 8 ? integers[__builtin_ctzl(size)] : FERRY_UNTYPED;
    }
}

/* The bytes of one item, or NULL if memory runs out. */
static ferry_block_t *list_runs(ompi_datatype_t *type, size_t *count)
{
    ferry_block_t *runs = NULL, *grown;
    struct iovec pieces[RUNS_AT_ONCE];
    opal_convertor_t convertor;
    size_t room = 0, bytes;
    int is_last;

    OBJ_CONSTRUCT(&convertor, opal_convertor_t);
    opal_convertor_copy_and_prepare_for_send(ompi_mpi_local_convertor, &type->super, 1, NULL, 0,
                                             &convertor);
    *count = 0;
    do {
        uint32_t found = RUNS_AT_ONCE;

        if (*count + found > room) {
            room = 2 * room + found;
            if (!(grown = realloc(runs, room * sizeof *runs))) {
                free(runs);
                runs = NULL;
                break;
            }
            runs = grown;
        }
        is_last = type->super.size == 0 || opal_convertor_raw(&convertor, pieces, &found, &bytes);
        for (uint32_t i = 0; type->super.size > 0 && i < found; i++)
            runs[(*count)++] = (ferry_block_t){(ptrdiff_t)pieces[i].iov_base, pieces[i].iov_len};
    } while (!is_last);
    OBJ_DESTRUCT(&convertor);
    return runs;
}

static ferry_datatype_t *translate(ompi_datatype_t *type, use_t use)
{
    uint32_t scalar = FERRY_UNTYPED;
    ferry_datatype_t *translation = NULL;
    ferry_block_t *runs;
    size_t count;

    if (use == AS_ELEMENTS)
        scalar = scalar_of(ompi_datatype_get_single_predefined_type_from_args(type));
    if ((runs = list_runs(type, &count)) != NULL
        && ferry_datatype_from_runs(runs, count, scalar, type->super.lb,
                                    type->super.ub - type->super.lb, &translation) != FERRY_OK)
        host_report(COMPONENT, "cannot use a datatype");
    free(runs);
    return translation;
}

static const ferry_datatype_t *find_or_translate(ompi_datatype_t *type, use_t use)
{
    unsigned index = type->d_f_to_c_index;
    translations_t *kept = NULL;
    int found = 0;

    if (ompi_datatype_is_predefined(type) && index < MOST_PREDEFINED) {
        if (!predefined_types[index][use])
            __atomic_store_n(&predefined_types[index][use], translate(type, use), __ATOMIC_RELEASE);
        return predefined_types[index][use];
    }
    if (type->d_keyhash)
        ompi_attr_get_c(type->d_keyhash, keyval, (void **)&kept, &found);
    if (!found) {
        if (!(kept = calloc(1, sizeof *kept)))
            return NULL;
        if (ompi_attr_set_c(TYPE_ATTR, type, &type->d_keyhash, keyval, kept, false) != 0) {
            free(kept);
            return NULL;
        }
    }
    if (!kept->uses[use])
        kept->uses[use] = translate(type, use);
    return kept->uses[use];
}

const ferry_datatype_t *datatype_look_up(ompi_datatype_t *type, use_t use)
{
    static _Thread_local recent_t recent[RECENT][USES];
    recent_t *slot = &recent[(uintptr_t)type * 0x9e3779b97f4a7c15u >> 61][use];
    unsigned long now = __atomic_load_n(&deletions, __ATOMIC_ACQUIRE);

    if (slot->datatype != type || slot->deletions != now || !slot->translation) {
        OPAL_THREAD_LOCK(&lock);
        *slot = (recent_t){type, find_or_translate(type, use), now};
        OPAL_THREAD_UNLOCK(&lock);
    }
    return slot->translation;
}

static int on_duplicate(MPI_Datatype type, int key, void *state, void *from, void *to, int *is_kept
#if OMPI_MAJOR_VERSION < 5
                        , MPI_Datatype duplicate
#endif
)
{
#if OMPI_MAJOR_VERSION < 5
    (void)duplicate;
#endif
    (void)type, (void)key, (void)state, (void)from, (void)to;
    *is_kept = 0;
    return MPI_SUCCESS;
}

static int on_delete(MPI_Datatype type, int key, void *value, void *state)
{
    translations_t *kept = value;

    (void)type, (void)key, (void)state;
    __atomic_fetch_add(&deletions, 1, __ATOMIC_RELEASE);
    for (int use = 0; use < USES; use++)
        ferry_datatype_free(kept->uses[use]);
    free(kept);
    return MPI_SUCCESS;
}

int datatypes_start(void)
{
    ompi_attribute_fn_ptr_union_t copy = {.attr_datatype_copy_fn = on_duplicate};
    ompi_attribute_fn_ptr_union_t delete = {.attr_datatype_delete_fn = on_delete};

    return ompi_attr_create_keyval(TYPE_ATTR, copy, delete, &keyval, NULL, 0, NULL);
}

void datatypes_stop(void)
{
    __atomic_fetch_add(&deletions, 1, __ATOMIC_RELEASE);
    for (int index = 0; index < MOST_PREDEFINED; index++)
        for (int use = 0; use < USES; use++) {
            ferry_datatype_free((ferry_datatype_t *)predefined_types[index][use]);
            predefined_types[index][use] = NULL;
        }
}
