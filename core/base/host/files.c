#include "core/base/host/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "core/base/text.h"

enum { READ_STEP = 16 << 10 };

wg_path_t wg_path(const char *folder, const char *name)
{
    wg_path_t path;
    if (snprintf(path.text, sizeof path.text, "%s/%s", folder, name) >= (int)sizeof path.text)
        path.text[0] = '\0';
    return path;
}

bool wg_path_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

static wg_path_t parent_of(const char *path)
{
    wg_path_t copy, parent;
    WG_SET_TEXT(copy.text, path);
    WG_SET_TEXT(parent.text, dirname(copy.text));
    return parent;
}

wg_status_t wg_fd_read(int fd, const char *name, size_t max_bytes, wg_buffer_t *out,
                       wg_error_t *error)
{
    size_t start = out->size;
    for (ssize_t got = 1; got;) {
        got = read(fd, wg_buffer_reserve(out, READ_STEP), READ_STEP);
        if (got < 0 && errno != EINTR)
            return wg_fail(error, WG_IO, "cannot read %s: %s", name, strerror(errno));
        out->size += (size_t)WG_MAX(got, 0);
        if (out->size - start > max_bytes)
            return wg_fail(error, WG_LIMIT, "%s is larger than the limit of %s", name,
                           wg_limit_text(max_bytes).text);
    }
    return WG_OK;
}

wg_status_t wg_file_read(const char *path, size_t max_bytes, wg_buffer_t *out, wg_error_t *error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return wg_fail(error, errno == ENOENT ? WG_NOT_FOUND : WG_IO, "cannot read %s: %s", path,
                       strerror(errno));
    wg_status_t status = wg_fd_read(fd, path, max_bytes, out, error);
    close(fd);
    return status;
}

bool wg_file_write_all(int fd, wg_bytes_t bytes)
{
    for (size_t at = 0; at < bytes.size;) {
        ssize_t written = write(fd, bytes.data + at, bytes.size - at);
        if (written < 0 && errno != EINTR)
            return false;
        at += (size_t)WG_MAX(written, 0);
    }
    return true;
}

bool wg_file_follow_owner(const char *path, const char *folder)
{
    struct stat owner;
    return geteuid() != 0 || stat(folder, &owner) != 0 || owner.st_uid == 0 ||
           lchown(path, owner.st_uid, owner.st_gid) == 0;
}

wg_status_t wg_file_replace(const char *path, wg_bytes_t content, unsigned mode, wg_error_t *error)
{
    wg_path_t temporary, folder = parent_of(path);
    snprintf(temporary.text, sizeof temporary.text, "%s.XXXXXX", path);
    int fd = mkostemp(temporary.text, O_CLOEXEC);
    if (fd < 0)
        return wg_fail(error, WG_IO, "cannot write %s: %s", path, strerror(errno));
    bool done = fchmod(fd, mode) == 0 && wg_file_follow_owner(temporary.text, folder.text) &&
                wg_file_write_all(fd, content) && fsync(fd) == 0 &&
                rename(temporary.text, path) == 0;
    int cause = errno;
    close(fd);
    if (!done) {
        unlink(temporary.text);
        return wg_fail(error, WG_IO, "cannot write %s: %s", path, strerror(cause));
    }
    wg_folder_sync(folder.text);
    return WG_OK;
}

wg_status_t wg_folder_make(const char *path, wg_error_t *error)
{
    struct stat existing;
    if (stat(path, &existing) == 0 && S_ISDIR(existing.st_mode))
        return WG_OK;
    wg_path_t parent = parent_of(path);
    if (!wg_path_exists(parent.text) && strcmp(parent.text, path) != 0)
        WG_TRY(wg_folder_make(parent.text, error));
    if (mkdir(path, 0700) != 0 || !wg_file_follow_owner(path, parent.text)) {
        int cause = errno;
        if (cause != EEXIST || stat(path, &existing) != 0 || !S_ISDIR(existing.st_mode))
            return wg_fail(error, WG_IO, "cannot make the folder %s: %s", path, strerror(cause));
    }
    wg_folder_sync(parent.text);
    return WG_OK;
}

void wg_folder_sync(const char *path)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0) {
        fsync(fd);
        close(fd);
    }
}

void wg_folder_remove(const char *path)
{
    DIR *folder = opendir(path);
    if (!folder)
        return;
    for (struct dirent *entry; (entry = readdir(folder));)
        unlinkat(dirfd(folder), entry->d_name, 0);
    closedir(folder);
    rmdir(path);
}

uint64_t wg_folder_free_bytes(const char *path)
{
    struct statvfs disk;
    return statvfs(path, &disk) == 0 ? (uint64_t)disk.f_bavail * disk.f_frsize : UINT64_MAX;
}
