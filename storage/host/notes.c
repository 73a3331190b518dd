#include "storage/host/notes.h"

#include <sys/stat.h>

#include "core/base/host/files.h"

/* Says which file, of what size and age, was closed. */
static bool describe_file(const char *folder, wg_buffer_t *out)
{
    struct stat file;
    if (stat(wg_path(folder, "data.mdb").text, &file) != 0)
        return false;
    wg_buffer_printf(out, "%llu %lld %lld.%09ld\n", (unsigned long long)file.st_ino,
                     (long long)file.st_size, (long long)file.st_ctim.tv_sec, file.st_ctim.tv_nsec);
    return true;
}

void wg_store_note_clean(const char *folder)
{
    /* If this fails, the next start merely takes longer. */
    wg_buffer_t note = {0};
    if (describe_file(folder, &note))
        wg_file_replace(wg_path(folder, "clean").text, wg_buffer_bytes(&note), 0600, NULL);
    wg_buffer_free(&note);
}

void wg_store_note_damage(const char *folder)
{
    wg_file_replace(wg_path(folder, "suspect").text, (wg_bytes_t){0}, 0600, NULL);
}

bool wg_store_is_clean(const char *folder)
{
    wg_buffer_t now = {0}, noted = {0};
    bool clean = !wg_path_exists(wg_path(folder, "suspect").text) && describe_file(folder, &now) &&
                 wg_file_read(wg_path(folder, "clean").text, 256, &noted, NULL) == WG_OK &&
                 wg_bytes_equal(wg_buffer_bytes(&now), wg_buffer_bytes(&noted));
    wg_buffer_free(&now);
    wg_buffer_free(&noted);
    return clean;
}
