#include <dlfcn.h>

#include "node/control/loop.h"

wg_status_t wg_step_load(const char *library, const char *function, wg_step_t **out,
                         wg_error_t *error)
{
    /* Without a slash, dlopen would search the system's folders. */
    wg_buffer_t file = {0};
    wg_buffer_printf(&file, "%s%s", strchr(library, '/') ? "" : "./", library);
    void *handle = dlopen(wg_buffer_text(&file), RTLD_NOW | RTLD_LOCAL);
    wg_buffer_free(&file);
    if (!handle)
        return wg_fail(error, WG_INVALID, "cannot load %s", dlerror());
    *out = (wg_step_t *)dlsym(handle, function);
    return *out ? WG_OK
                : wg_fail(error, WG_INVALID, "%s defines no function %s", library, function);
}
