/* The model's component and memory domain. Calls about any other go on to UCT. */
#include "nic.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/uio.h>

#define REAL(name) (__extension__(__typeof__(&name)) dlsym(RTLD_NEXT, #name))

static const profile_t profiles[] = {
    {"rc_mlx5", false, true, true, true, true, 0, 234, 220, 8254, 65},
    {"dc_mlx5", true, true, true, true, true, 2, 186, 172, 8254, 65},
    {"ud_mlx5", true, false, false, true, true, 0, 180, 0, 4088, 0},
    {"srd", true, true, false, false, false, 0, 21, 0, 4085, 0},
};
enum { PROFILES = sizeof profiles / sizeof *profiles };

/* Its address stands for the component, the domain and every configuration. */
static char model;
#define MODEL ((void *)&model)

static pthread_mutex_t registering = PTHREAD_MUTEX_INITIALIZER;
static registration_t *first_free, *last_free;
static uint64_t registrations;

static const profile_t *find(const char *transport)
{
    for (int place = 0; place < PROFILES; place++)
        if (!strcmp(profiles[place].name, transport))
            return &profiles[place];
    abort();
}

static bool is_xpmem(void)
{
    const char *offered = getenv("FERRY_TEST_NIC");

    return offered && !strcmp(offered, "xpmem");
}

int open_lock(pid_t process)
{
    char path[32];

    snprintf(path, sizeof path, "/proc/%d", process);
    return open(path, O_RDONLY | O_CLOEXEC);
}

ucs_status_t uct_query_components(uct_component_h **list, unsigned *count)
{
    ucs_status_t status = REAL(uct_query_components)(list, count);

    if (status == UCS_OK) {
        *list = realloc(*list, (*count + 1) * sizeof **list);
        (*list)[(*count)++] = MODEL;
    }
    return status;
}

ucs_status_t uct_component_query(uct_component_h component, uct_component_attr_t *attr)
{
    if (component != MODEL)
        return REAL(uct_component_query)(component, attr);
    strcpy(attr->name, "model");
    attr->md_resource_count = 1;
    if (attr->field_mask & UCT_COMPONENT_ATTR_FIELD_MD_RESOURCES)
        strcpy(attr->md_resources[0].md_name, "model0");
    return UCS_OK;
}

ucs_status_t uct_md_config_read(uct_component_h component, const char *prefix, const char *file,
                                uct_md_config_t **config)
{
    *config = MODEL;
    return component == MODEL ? UCS_OK : REAL(uct_md_config_read)(component, prefix, file, config);
}

ucs_status_t uct_md_iface_config_read(uct_md_h md, const char *transport, const char *prefix,
                                      const char *file, uct_iface_config_t **config)
{
    *config = MODEL;
    return md == MODEL ? UCS_OK : REAL(uct_md_iface_config_read)(md, transport, prefix, file, config);
}

ucs_status_t uct_config_modify(void *config, const char *name, const char *value)
{
    return config == MODEL ? UCS_ERR_NO_ELEM : REAL(uct_config_modify)(config, name, value);
}

ucs_status_t uct_config_get(void *config, const char *name, char *value, size_t room)
{
    return config == MODEL ? UCS_ERR_NO_ELEM : REAL(uct_config_get)(config, name, value, room);
}

void uct_config_release(void *config)
{
    if (config != MODEL)
        REAL(uct_config_release)(config);
}

ucs_status_t uct_md_open(uct_component_h component, const char *name, const uct_md_config_t *config,
                         uct_md_h *md)
{
    if (component != MODEL)
        return REAL(uct_md_open)(component, name, config, md);
    *md = MODEL;
    return UCS_OK;
}

void uct_md_close(uct_md_h md)
{
    if (md != MODEL)
        REAL(uct_md_close)(md);
}

ucs_status_t uct_md_query(uct_md_h md, uct_md_attr_t *attr)
{
    if (md != MODEL)
        return REAL(uct_md_query)(md, attr);
    memset(attr, 0, sizeof *attr);
    attr->cap.flags = UCT_MD_FLAG_REG | UCT_MD_FLAG_NEED_MEMH | UCT_MD_FLAG_NEED_RKEY;
    attr->cap.reg_mem_types = UCS_BIT(UCS_MEMORY_TYPE_HOST);
    attr->cap.max_reg = SIZE_MAX;
    attr->rkey_packed_size = sizeof(uint64_t);
    return UCS_OK;
}

ucs_status_t uct_md_query_tl_resources(uct_md_h md, uct_tl_resource_desc_t **list, unsigned *count)
{
    const char *offered = getenv("FERRY_TEST_NIC");

    if (md != MODEL)
        return REAL(uct_md_query_tl_resources)(md, list, count);
    *list = calloc(PROFILES, sizeof **list);
    *count = 0;
    for (int place = 0; offered && place < PROFILES; place++) {
        if (strstr(offered, profiles[place].name)) {
            uct_tl_resource_desc_t *it = &(*list)[(*count)++];

            strcpy(it->tl_name, profiles[place].name);
            strcpy(it->dev_name, "model0:1");
            it->dev_type = UCT_DEVICE_TYPE_NET;
        }
    }
    if (is_xpmem())
        (*list)[(*count)++] = (uct_tl_resource_desc_t){
            .tl_name = "xpmem", .dev_name = "memory", .dev_type = UCT_DEVICE_TYPE_SHM};
    return UCS_OK;
}

ucs_status_t uct_md_mem_reg(uct_md_h md, void *address, size_t length, unsigned flags,
                            uct_mem_h *memory)
{
    registration_t *it;

    if (md != MODEL)
        return REAL(uct_md_mem_reg)(md, address, length, flags, memory);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    pthread_mutex_lock(&registering);
    /* The last one freed waits, so that an operation which still names it is caught. */
    if (first_free != last_free)
        it = first_free, first_free = it->next_free;
    else
        it = malloc(sizeof *it);
    *it = (registration_t){(uintptr_t)it | ++registrations << 48, (uintptr_t)address,
                           (uintptr_t)address + length, flags & UCT_MD_MEM_ACCESS_REMOTE_ATOMIC, NULL};
    pthread_mutex_unlock(&registering);
    *memory = it;
    return UCS_OK;
}

ucs_status_t uct_md_mem_dereg(uct_md_h md, uct_mem_h memory)
{
    registration_t *it = memory;
    int lock;

    if (md != MODEL)
        return REAL(uct_md_mem_dereg)(md, memory);
    RULE(it->key, "memory is deregistered once");
    flock(lock = open_lock(getpid()), LOCK_EX);
    it->key = 0;
    flock(lock, LOCK_UN);
    close(lock);
    pthread_mutex_lock(&registering);
    *(last_free ? &last_free->next_free : &first_free) = it;
    last_free = it;
    pthread_mutex_unlock(&registering);
    return UCS_OK;
}

ucs_status_t uct_md_mkey_pack(uct_md_h md, uct_mem_h memory, void *key)
{
    if (md != MODEL)
        return REAL(uct_md_mkey_pack)(md, memory, key);
    memcpy(key, &((registration_t *)memory)->key, sizeof(uint64_t));
    return UCS_OK;
}

#if UCT_API >= UCT_VERSION(1, 16)
ucs_status_t uct_md_mkey_pack_v2(uct_md_h md, uct_mem_h memory, void *address, size_t length,
                                 const void *params, void *key)
{
    if (md != MODEL)
        return REAL(uct_md_mkey_pack_v2)(md, memory, address, length, params, key);
    return uct_md_mkey_pack(md, memory, key);
}
#endif

/* As in UCT, the key of an attachment is its distance from the owner's address. */
static ucs_status_t attach(const registration_t *it, uct_rkey_bundle_t *bundle)
{
    uintptr_t start = it->start & -(uintptr_t)getpagesize();
    char *pages = mremap((void *)start, 0, it->end - start, MREMAP_MAYMOVE);
    struct iovec *attachment;

    if (pages == MAP_FAILED)
        return UCS_ERR_IO_ERROR;
    *(attachment = malloc(sizeof *attachment)) = (struct iovec){pages, it->end - start};
    *bundle = (uct_rkey_bundle_t){.rkey = (uintptr_t)pages - start, .handle = attachment};
    return UCS_OK;
}

ucs_status_t uct_rkey_unpack(uct_component_h component, const void *key, uct_rkey_bundle_t *bundle)
{
    if (component != MODEL)
        return REAL(uct_rkey_unpack)(component, key, bundle);
    *bundle = (uct_rkey_bundle_t){.rkey = *(const uint64_t *)key};
    return is_xpmem() ? attach(REGISTRATION_OF(bundle->rkey), bundle) : UCS_OK;
}

ucs_status_t uct_rkey_ptr(uct_component_h component, uct_rkey_bundle_t *bundle, uint64_t address,
                          void **here)
{
    if (component != MODEL)
        return REAL(uct_rkey_ptr)(component, bundle, address, here);
    *here = (void *)(address + bundle->rkey);
    return UCS_OK;
}

ucs_status_t uct_rkey_release(uct_component_h component, const uct_rkey_bundle_t *bundle)
{
    struct iovec *attachment = bundle->handle;

    if (component != MODEL)
        return REAL(uct_rkey_release)(component, bundle);
    if (attachment)
        munmap(attachment->iov_base, attachment->iov_len);
    free(attachment);
    return UCS_OK;
}

ucs_status_t uct_iface_open(uct_md_h md, uct_worker_h worker, const uct_iface_params_t *params,
                            const uct_iface_config_t *config, uct_iface_h *iface)
{
    if (md != MODEL)
        return REAL(uct_iface_open)(md, worker, params, config, iface);
    *iface = open_interface(find(params->mode.device.tl_name), worker, params);
    return *iface ? UCS_OK : UCS_ERR_IO_ERROR;
}

ucs_status_t uct_iface_set_am_handler(uct_iface_h iface, uint8_t id, uct_am_callback_t handler,
                                      void *arg, uint32_t flags)
{
    if (!is_model(iface))
        return REAL(uct_iface_set_am_handler)(iface, id, handler, arg, flags);
    set_handler(iface, id, handler, arg);
    return UCS_OK;
}
