#include "node/host/load.h"

#include <errno.h>
#include <stdio.h>

#include "core/base/text.h"

enum { READ_BYTES = 64 << 10 };

wg_status_t wg_file_load(const char *path, size_t limit_bytes, wg_buffer_t *out, wg_error_t *error)
{
    FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "rbe");
    if (!file)
        return wg_fail(error, WG_INVALID, "cannot open %s: %s", path, strerror(errno));
    size_t total = 0, got;
    do {
        got = fread(wg_buffer_reserve(out, READ_BYTES), 1, READ_BYTES, file);
        out->size += got;
        total += got;
    } while (got == READ_BYTES && total <= limit_bytes);
    wg_status_t status = WG_OK;
    if (ferror(file))
        status = wg_fail(error, WG_INVALID, "cannot read %s: %s", path, strerror(errno));
    else if (total > limit_bytes)
        status = wg_fail(error, WG_INVALID, "%s is larger than the limit of %s",
                         file == stdin ? "the input" : path, wg_limit_text(limit_bytes).text);
    if (file != stdin)
        fclose(file);
    return status;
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
