#include "node/host/load.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "core/base/host/files.h"

wg_status_t wg_file_load(const char *path, size_t limit_bytes, wg_buffer_t *out, wg_error_t *error)
{
    bool piped = strcmp(path, "-") == 0;
    int fd = piped ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return wg_fail(error, WG_INVALID, "cannot open %s: %s", path, strerror(errno));
    wg_error_t why;
    wg_status_t status = wg_fd_read(fd, piped ? "the input" : path, limit_bytes, out, &why);
    if (!piped)
        close(fd);
    return status == WG_OK ? WG_OK : wg_fail(error, WG_INVALID, "%s", why.message);
}

wg_status_t wg_deployment_load(const char *path, wg_deployment_t **out, wg_error_t *error)
{
    wg_buffer_t text = {0};
    wg_status_t status = path ? wg_file_load(path, WG_YAML_MAX_BYTES, &text, error) : WG_OK;
    if (status == WG_OK)
        status = wg_deployment_parse(path ? path : "", wg_buffer_bytes(&text), out, error);
    wg_buffer_free(&text);
    return status;
}
