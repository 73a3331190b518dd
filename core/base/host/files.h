/* Small files and folders, written so that a power cut leaves the old or the new. */
#pragma once

#include <limits.h>

#include "core/base/buffer.h"

/* Returned by value, so that it can be an argument. */
typedef struct {
    char text[PATH_MAX];
} wg_path_t;

/* Empty if it would be too long. */
wg_path_t wg_path(const char *folder, const char *name);
bool wg_path_exists(const char *path);

/* Appends the file to `out`. WG_NOT_FOUND if there is none, WG_LIMIT if it is larger. */
wg_status_t wg_file_read(const char *path, size_t max_bytes, wg_buffer_t *out, wg_error_t *error);
/* The same for what is left of an open one, which messages call `name`. */
wg_status_t wg_fd_read(int fd, const char *name, size_t max_bytes, wg_buffer_t *out,
                       wg_error_t *error);
/* Writes beside it, syncs and renames. The file belongs to the owner of its folder. */
wg_status_t wg_file_replace(const char *path, wg_bytes_t content, unsigned mode, wg_error_t *error);
/* Gives what root has made in a service's folder to that service. False with errno set. */
bool wg_file_follow_owner(const char *path, const char *folder);
/* False with errno set. */
bool wg_file_write_all(int fd, wg_bytes_t bytes);

/* Makes it and its parents, for the owner only. It may exist. */
WG_NODISCARD wg_status_t wg_folder_make(const char *path, wg_error_t *error);
void wg_folder_sync(const char *path);
/* Removes a folder that holds only files. */
void wg_folder_remove(const char *path);
/* What an ordinary user may still write there; UINT64_MAX if unknown. */
uint64_t wg_folder_free_bytes(const char *path);
