#include "node/console/host/mhd.h"

#include <dlfcn.h>

#define LIBRARY "libmicrohttpd.so.12"
#define FIND(name) found = found && (mhd->name = dlsym(library, "MHD_" #name));

wg_status_t wg_mhd_load(wg_mhd_t *mhd, wg_error_t *error)
{
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
    bool found = library != NULL;
    WG_MHD_FUNCTIONS(FIND)
    if (!found)
        return wg_fail(error, WG_UNSUPPORTED, "HTTP needs the package libmicrohttpd12: %s",
                       dlerror());
    return WG_OK;
}
