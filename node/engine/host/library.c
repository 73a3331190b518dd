#include <dlfcn.h>

#include "node/engine/plan.h"

/* It is never unloaded: a deployment that failed to load cannot know who else runs its code. */
wg_status_t wg_library_load(const char *path, const wg_library_t **out, wg_error_t *error)
{
    /* Without a slash, dlopen would search the system's folders. */
    wg_buffer_t file = {0};
    wg_buffer_printf(&file, "%s%s", strchr(path, '/') ? "" : "./", path);
    void *handle = dlopen(wg_buffer_text(&file), RTLD_NOW | RTLD_LOCAL);
    wg_buffer_free(&file);
    if (!handle)
        return wg_fail(error, WG_INVALID, "cannot load %s", dlerror());
    *out = dlsym(handle, "wg_library");
    if (!*out)
        return wg_fail(error, WG_INVALID, "%s defines no wg_library; see wiregraph/graph.h", path);
    if ((*out)->abi != WG_OPERATOR_ABI)
        return wg_fail(error, WG_INVALID,
                       "%s is built for interface version %u, not %d; rebuild it", path,
                       (*out)->abi, WG_OPERATOR_ABI);
    return WG_OK;
}
