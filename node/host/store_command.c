#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "node/format/json.h"
#include "node/host/data_lock.h"
#include "node/host/table.h"
#include "storage/host/backup.h"
#include "storage/layout.h"

static void report(const wg_arguments_t *arguments, const wg_verdict_t *verdict)
{
    static const wg_column_t COLUMNS[] = {
        {"state"}, {"format"}, {"values"}, {"bytes", "SIZE", WG_CELL_BYTES}, {"damaged"}, {0}};
    json_t *rows = json_array(), *row = json_object();
    wg_json_set_text(row, "state", verdict->broken || verdict->bad_values ? "damaged" : "sound");
    wg_json_set_count(row, "format", verdict->format);
    wg_json_set_count(row, "values", verdict->values);
    wg_json_set_count(row, "bytes", verdict->bytes);
    wg_json_set_count(row, "damaged", verdict->bad_values);
    json_array_append_new(rows, row);
    wg_table_print(arguments, COLUMNS, rows);
    json_decref(rows);
}

static wg_status_t require_store(const char *data, wg_error_t *error)
{
    if (access(wg_path(data, "store/data.mdb").text, R_OK) == 0)
        return WG_OK;
    return wg_fail(error, WG_NOT_FOUND,
                   "cannot read a store in %s: %s; name the node's directory "
                   "with --data",
                   data, strerror(errno));
}

static wg_status_t read_backup(const wg_arguments_t *arguments, const char *directory,
                               wg_error_t *error)
{
    const char *path = wg_operand(arguments, 1);
    FILE *in = strcmp(path, "-") == 0 ? stdin : fopen(path, "rbe");
    if (!in)
        return wg_fail(error, WG_INVALID, "cannot read %s: %s", path, strerror(errno));
    wg_verdict_t copied;
    wg_path_t aside = {0};
    wg_status_t status = wg_backup_read(in, directory, &copied, &aside, error);
    if (in != stdin)
        fclose(in);
    if (status != WG_OK)
        return wg_error_wrap(error, status, "%s", path);
    report(arguments, &copied);
    if (aside.text[0])
        wg_warn("the earlier store is kept as %s", aside.text);
    return WG_OK;
}

static wg_status_t verify(const wg_arguments_t *arguments, wg_error_t *error)
{
    if (wg_operand(arguments, 1))
        return read_backup(arguments, NULL, error);
    wg_verdict_t verdict;
    WG_TRY(require_store(arguments->data, error));
    WG_TRY(wg_store_verify(wg_path(arguments->data, "store").text, WG_ENVIRONMENT_READ, &verdict,
                           error));
    if (verdict.format > WG_STORE_FORMAT)
        return wg_fail(error, WG_UNSUPPORTED,
                       "the store has format %" PRIu64 "; use a newer wiregraph", verdict.format);
    report(arguments, &verdict);
    if (!verdict.broken && !verdict.bad_values)
        return WG_OK;
    wg_store_note_damage(wg_path(arguments->data, "store").text);
    return wg_fail(
        error, WG_DAMAGED,
        "the store is damaged; at its next start the node will set it aside and salvage it");
}

/* Under another name until it is whole, so that a failure spares an earlier backup. */
static wg_status_t write_file(const char *data, const char *path, wg_verdict_t *copied,
                              wg_error_t *error)
{
    wg_path_t partial;
    snprintf(partial.text, sizeof partial.text, "%s.XXXXXX", path);
    int fd = mkostemp(partial.text, O_CLOEXEC);
    FILE *out = fd < 0 ? NULL : fdopen(fd, "wb");
    if (!out)
        return wg_fail(error, WG_IO, "cannot write %s: %s", path, strerror(errno));
    wg_status_t status = wg_backup_write(data, out, copied, error);
    if (status == WG_OK && (fsync(fd) != 0 || rename(partial.text, path) != 0))
        status = wg_fail(error, WG_IO, "cannot write %s: %s", path, strerror(errno));
    fclose(out);
    if (status != WG_OK)
        unlink(partial.text);
    return status;
}

static wg_status_t back_up(const wg_arguments_t *arguments, wg_error_t *error)
{
    const char *path = wg_operand(arguments, 1);
    wg_verdict_t copied;
    struct stat file;
    WG_TRY(require_store(arguments->data, error));
    if (strcmp(path, "-") != 0) {
        bool exists = stat(path, &file) == 0;
        if (exists && !S_ISREG(file.st_mode))
            return wg_fail(error, WG_INVALID,
                           "%s is not a plain file; name one, or - for standard output", path);
        if (exists && file.st_size && !wg_backup_is_at(path))
            return wg_fail(
                error, WG_INVALID,
                "%s exists and cannot be read as a backup; name another file, or remove it first",
                path);
        WG_TRY(write_file(arguments->data, path, &copied, error));
        report(arguments, &copied);
    } else if (isatty(STDOUT_FILENO)) {
        return wg_fail(error, WG_INVALID,
                       "a backup is not for a terminal; redirect it or name a file");
    } else {
        WG_TRY(wg_backup_write(arguments->data, stdout, &copied, error));
    }
    if (copied.bad_values)
        return wg_fail(error, WG_INCOMPLETE, "%" PRIu64 " damaged values were left out",
                       copied.bad_values);
    return WG_OK;
}

static wg_status_t restore(const wg_arguments_t *arguments, wg_error_t *error)
{
    int lock_fd;
    wg_status_t status = wg_data_lock(arguments->data, &lock_fd, error);
    if (status == WG_CONFLICT)
        return wg_fail(error, status, "a node is running on %s; stop it first", arguments->data);
    WG_TRY(status);
    status = read_backup(arguments, arguments->data, error);
    close(lock_fd);
    return status;
}

static wg_status_t run(const wg_arguments_t *arguments, wg_error_t *error)
{
    const char *action = wg_operand(arguments, 0);
    bool saves = strcmp(action, "backup") == 0;
    if (strcmp(action, "verify") == 0)
        return verify(arguments, error);
    if (!saves && strcmp(action, "restore") != 0)
        return wg_fail(error, WG_INVALID, "store takes verify, backup or restore, not '%s'",
                       action);
    if (!wg_operand(arguments, 1))
        return wg_fail(error, WG_INVALID, "store %s needs a FILE, or - for a pipe", action);
    return saves ? back_up(arguments, error) : restore(arguments, error);
}

const wg_command_t wg_store_command = {
    .name = "store",
    .summary = "Verify, back up or restore a node's store",
    .operands = "verify|backup|restore [FILE]",
    .min_operands = 1,
    .max_operands = 2,
    .details =
        "`verify` checks every value of the store, or of a backup. `backup` writes one that any\n"
        "host can restore; it holds no credentials. Both work while the node runs. `restore`\n"
        "needs it stopped, and keeps the store that it replaces. FILE may be - for a pipe.",
    .example = "wiregraph store verify\n"
               "wiregraph store backup - | zstd > mast.backup.zst\n"
               "wiregraph store restore mast.backup",
    .reports = true,
    .run = run,
};
