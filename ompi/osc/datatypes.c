/* Each MPI datatype is translated to ferry's once, and the result is kept as its attribute. */
#include "osc_ferry.h"

#include <float.h>
#include <stdlib.h>

#include "ompi/attribute/attribute.h"
#include "opal/datatype/opal_datatype_internal.h"

typedef struct {
    ferry_datatype_t *uses[USES];
} translations_t;

/* Looking an attribute up takes a global lock, so each thread remembers a few. */
typedef struct {
    ompi_datatype_t *datatype;
    const ferry_datatype_t *translation;
    unsigned long deletions;
} recent_t;
enum { RECENT = 8 };

const ferry_datatype_t *predefined_types[MOST_PREDEFINED][USES];
static int keyval = MPI_KEYVAL_INVALID;
static unsigned long deletions;
static opal_mutex_t lock = OPAL_MUTEX_STATIC_INIT;

/* Fortran's own 16-byte real is IEEE's binary128, which long double is not on x86. The types of
 * MPI_Type_create_f90_real and _complex have arguments, and Open MPI makes them of long double. */
static bool is_long_double(ompi_datatype_t *type)
{
    return LDBL_MANT_DIG == 113 || type->args
           || (type->super.flags & OMPI_DATATYPE_FLAG_DATA_LANGUAGE)
                  != OMPI_DATATYPE_FLAG_DATA_FORTRAN;
}

/* Returns the scalar that computes as the predefined `type` does, or FERRY_UNTYPED. */
static uint32_t number_of(ompi_datatype_t *type)
{
    static const struct {
        ompi_datatype_t *type;
        uint32_t scalar;
    } by_name[] = {
        {MPI_FLOAT_INT, FERRY_FLOAT_INT}, {MPI_DOUBLE_INT, FERRY_DOUBLE_INT},
        {MPI_LONG_INT, FERRY_LONG_INT},   {MPI_SHORT_INT, FERRY_SHORT_INT},
        {MPI_2INT, FERRY_INT_INT},        {MPI_LONG_DOUBLE_INT, FERRY_LONG_DOUBLE_INT},
        {MPI_CXX_BOOL, FERRY_BOOL},       {MPI_BYTE, FERRY_U8},
        {MPI_UNSIGNED_CHAR, FERRY_U8},    {MPI_UINT8_T, FERRY_U8},
        {MPI_UNSIGNED_SHORT, FERRY_U16},  {MPI_UINT16_T, FERRY_U16},
        {MPI_UNSIGNED, FERRY_U32},        {MPI_UINT32_T, FERRY_U32},
        {MPI_UNSIGNED_LONG, FERRY_U64},   {MPI_UINT64_T, FERRY_U64},
        {MPI_C_BOOL, FERRY_BOOL},         {MPI_UNSIGNED_LONG_LONG, FERRY_U64},
    };
    size_t size = type->super.size;

    for (size_t i = 0; i < sizeof by_name / sizeof *by_name; i++)
        if (by_name[i].type == type)
            return by_name[i].scalar;
    /* The sizes of Fortran's pairs depend on the flags that Open MPI was built with. */
    if (type == MPI_2INTEGER)
        return size == 8 ? FERRY_INT_INT : FERRY_UNTYPED;
    if (type == MPI_2REAL || type == MPI_2DOUBLE_PRECISION)
        return size == 8 ? FERRY_FLOAT_FLOAT : size == 16 ? FERRY_DOUBLE_DOUBLE : FERRY_UNTYPED;
    if (type == MPI_2COMPLEX || type == MPI_2DOUBLE_COMPLEX)
        return FERRY_UNTYPED;
    switch (type->super.flags & OMPI_DATATYPE_FLAG_DATA_TYPE) {
    case OMPI_DATATYPE_FLAG_DATA_COMPLEX:
        return size == 8 ? FERRY_FLOAT_COMPLEX : size == 16 ? FERRY_DOUBLE_COMPLEX
               : size == 32 && is_long_double(type) ? FERRY_LONG_DOUBLE_COMPLEX : FERRY_UNTYPED;
    case OMPI_DATATYPE_FLAG_DATA_FLOAT:
        return size == 4 ? FERRY_FLOAT : size == 8 ? FERRY_DOUBLE
               : size == 16 && is_long_double(type) ? FERRY_LONG_DOUBLE : FERRY_UNTYPED;
    default:
        return size == 1 ? FERRY_I8 : size == 2 ? FERRY_I16 : size == 4 ? FERRY_I32
               : size == 8 ? FERRY_I64 : FERRY_UNTYPED;
    }
}

static uint32_t scalar_of(ompi_datatype_t *type, use_t use)
{
    uint32_t number;

    if (use == AS_BYTES || !(type = ompi_datatype_get_single_predefined_type_from_args(type)))
        return FERRY_UNTYPED;
    if ((number = number_of(type)) != FERRY_UNTYPED)
        return number;
    /* Any scalar of the same size that has no padding replaces and reads an element whole. */
    switch (type->super.size) {
    case 2: return FERRY_U16;
    case 4: return FERRY_U32;
    case 16: return FERRY_DOUBLE_COMPLEX;
    case 32: return FERRY_LONG_DOUBLE_COMPLEX;
    default: return FERRY_UNTYPED;
    }
}

ompi_datatype_t *datatype_without_arithmetic(ompi_datatype_t *type)
{
    type = ompi_datatype_get_single_predefined_type_from_args(type);
    return type && number_of(type) == FERRY_UNTYPED ? type : NULL;
}

/* Open MPI describes a type as a list of strided blocks, and of loops around such lists. The entry
 * that ends a loop counts among its items, and is a loop of nothing here. */
static ferry_loop_t describe(void *description, size_t index)
{
    const dt_elem_desc_t *entry = (const dt_elem_desc_t *)description + index;
    const ddt_elem_desc_t *blocks = &entry->elem;

    if (blocks->common.type == OPAL_DATATYPE_LOOP)
        return (ferry_loop_t){.count = entry->loop.loops, .stride = entry->loop.extent,
                              .nested = entry->loop.items};
    if (!(blocks->common.flags & OPAL_DATATYPE_FLAG_DATA))
        return (ferry_loop_t){0};
    return (ferry_loop_t){
        .count = blocks->count,
        .stride = blocks->extent,
        .offset = blocks->disp,
        .length = blocks->blocklen * opal_datatype_basicDatatypes[blocks->common.type]->size,
    };
}

/* It reads the plain description, because the optimized one cuts across elements. */
static ferry_datatype_t *translate(ompi_datatype_t *type, use_t use)
{
    const opal_datatype_t *layout = &type->super;
    ferry_datatype_t *translation = NULL;

    if (ferry_datatype_from_loops(describe, layout->desc.desc, layout->size ? layout->desc.used : 0,
                                  scalar_of(type, use), layout->lb, layout->ub - layout->lb,
                                  &translation) != FERRY_OK)
        host_report(COMPONENT, "cannot use a datatype");
    return translation;
}

static const ferry_datatype_t *find_or_translate(ompi_datatype_t *type, use_t use)
{
    unsigned index = type->d_f_to_c_index;
    translations_t *kept = NULL;
    int found = 0;

    /* ferry refuses to compute with plain bytes. */
    if (use == AS_NUMBERS && datatype_without_arithmetic(type))
        use = AS_BYTES;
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
