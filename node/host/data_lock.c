#include "node/host/data_lock.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/host/files.h"

static void make_parents(const char *directory)
{
    char *path = wg_strdup(directory);
    for (char *slash = path; *path && (slash = strchr(slash + 1, '/')) && slash[1];) {
        *slash = 0;
        mkdir(path, 0755);
        *slash = '/';
    }
    free(path);
}

wg_status_t wg_data_lock(const char *data, int *fd, wg_error_t *error)
{
    wg_path_t path = wg_path(data, "node.lock");
    make_parents(data);
    *fd = -1;
    if (mkdir(data, 0750) == 0 || errno == EEXIST)
        *fd = open(path.text, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (*fd < 0)
        return wg_fail(error, WG_IO,
                       "cannot write to the data directory %s: %s; choose another with --data",
                       data, strerror(errno));
    wg_file_follow_owner(path.text, data);
    if (flock(*fd, LOCK_EX | LOCK_NB) == 0)
        return WG_OK;
    close(*fd);
    *fd = -1;
    return wg_fail(error, WG_CONFLICT,
                   "another node is running on the data directory %s; give this one its own with "
                   "--data",
                   data);
}
