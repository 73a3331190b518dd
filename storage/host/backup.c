#include "storage/host/backup.h"

#include <errno.h>
#include <inttypes.h>

#include "core/base/varint.h"
#include "storage/layout.h"

#define MAGIC "WIREGRAPH BACKUP"

enum { MAGIC_BYTES = sizeof MAGIC - 1, CONTAINER = 1, SIZE_BYTES = 4, COUNT_BYTES = 8 };
enum { VALUE_MAX_BYTES = 256 << 20, COMMIT_BYTES = 8 << 20 };

typedef struct {
    FILE *out;
    wg_verdict_t *copied;
    uint64_t count;
} writer_t;

static void put_number(FILE *out, uint64_t number, size_t size)
{
    uint8_t bytes[8];
    wg_le_store(bytes, number, size);
    fwrite(bytes, 1, size, out);
}

static bool write_value(void *context, wg_bytes_t key, wg_bytes_t stored)
{
    writer_t *writer = context;
    if (wg_kv_check(key, stored, &(wg_bytes_t){0})) {
        writer->copied->values++;
        writer->copied->bytes += key.size + stored.size;
    } else {
        writer->copied->bad_values += stored.size > 0;
        stored.size = 0;
        if (key.data[0] != WG_KEY_VALUE)
            return true;
    }
    writer->count++;
    put_number(writer->out, key.size, SIZE_BYTES);
    put_number(writer->out, stored.size, SIZE_BYTES);
    fwrite(key.data, 1, key.size, writer->out);
    fwrite(stored.data, 1, stored.size, writer->out);
    return !ferror(writer->out);
}

static wg_status_t check_format(uint64_t format, const char *what, wg_error_t *error)
{
    if (format <= WG_STORE_FORMAT)
        return WG_OK;
    return wg_fail(error, WG_UNSUPPORTED,
                   "the %s has format %" PRIu64 ", and this version reads up to %d; use a newer "
                   "wiregraph",
                   what, format, WG_STORE_FORMAT);
}

wg_status_t wg_backup_write(const char *directory, FILE *out, wg_verdict_t *copied,
                            wg_error_t *error)
{
    wg_path_t folder = wg_path(directory, "store");
    WG_TRY(wg_store_verify(folder.text, WG_ENVIRONMENT_READ, copied, error));
    WG_TRY(check_format(copied->format, "store", error));
    if (copied->broken)
        return wg_fail(error, WG_DAMAGED,
                       "the store is damaged; `wiregraph store verify` says more");
    wg_environment_t environment;
    WG_TRY(wg_environment_open(&environment, folder.text, WG_ENVIRONMENT_READ, error));
    *copied = (wg_verdict_t){.format = WG_STORE_FORMAT};
    writer_t writer = {out, copied};
    fputs(MAGIC, out);
    put_number(out, CONTAINER, SIZE_BYTES);
    put_number(out, WG_STORE_FORMAT, SIZE_BYTES);
    bool whole = wg_environment_scan(&environment, (wg_bytes_t){0}, write_value, &writer);
    wg_environment_close(&environment);
    if (!whole)
        return wg_fail(error, WG_DAMAGED, "the store could not be read to its end");
    put_number(out, 0, SIZE_BYTES);
    put_number(out, writer.count, COUNT_BYTES);
    if (fflush(out) != 0 || ferror(out))
        return wg_fail(error, WG_IO, "cannot write the backup: %s", strerror(errno));
    return WG_OK;
}

typedef struct {
    FILE *in;
    wg_verdict_t *copied;
    wg_buffer_t entry;
    wg_environment_t target; /* Closed when only checking. */
    wg_kv_txn_t txn;
} reader_t;

static wg_status_t take(reader_t *reader, size_t size, wg_error_t *error)
{
    reader->entry.size = 0;
    reader->entry.size = fread(wg_buffer_reserve(&reader->entry, size), 1, size, reader->in);
    if (ferror(reader->in))
        return wg_fail(error, WG_IO, "cannot read the backup: %s", strerror(errno));
    return reader->entry.size == size ? WG_OK
                                      : wg_fail(error, WG_DAMAGED, "the backup is cut short");
}

static wg_status_t take_number(reader_t *reader, size_t size, uint64_t *number, wg_error_t *error)
{
    WG_TRY(take(reader, size, error));
    *number = wg_le_load(reader->entry.data, size);
    return WG_OK;
}

static wg_status_t read_header(reader_t *reader, wg_error_t *error)
{
    uint64_t container;
    wg_status_t status = take(reader, MAGIC_BYTES, error);
    if (status == WG_IO)
        return status;
    if (!wg_bytes_equal(wg_buffer_bytes(&reader->entry), wg_text(MAGIC)))
        return wg_fail(error, WG_INVALID, "that is not a backup made by `wiregraph store backup`");
    WG_TRY(take_number(reader, SIZE_BYTES, &container, error));
    if (container != CONTAINER)
        return wg_fail(error, WG_UNSUPPORTED, "the backup was made by a newer wiregraph; use that");
    WG_TRY(take_number(reader, SIZE_BYTES, &reader->copied->format, error));
    return check_format(reader->copied->format, "backup", error);
}

static wg_status_t commit(reader_t *reader, wg_error_t *error)
{
    if (reader->target.env)
        wg_environment_commit(&reader->target, &reader->txn);
    wg_kv_truncate(&reader->txn, 0);
    const wg_error_t *result = &reader->txn.result;
    return result->status ? wg_fail(error, result->status, "%s", result->message) : WG_OK;
}

static wg_status_t read_value(reader_t *reader, uint64_t key_size, wg_error_t *error)
{
    uint64_t stored_size;
    WG_TRY(take_number(reader, SIZE_BYTES, &stored_size, error));
    bool sound = key_size <= WG_KV_KEY_MAX && stored_size <= VALUE_MAX_BYTES;
    if (sound)
        WG_TRY(take(reader, key_size + stored_size, error));
    wg_bytes_t key = wg_bytes(reader->entry.data, key_size), value;
    if (sound && !stored_size && key.data[0] == WG_KEY_VALUE) {
        wg_kv_put_lost(&reader->txn, key);
    } else if (sound && wg_kv_check(key, wg_bytes(key.data + key_size, stored_size), &value)) {
        wg_kv_put(&reader->txn, key, value);
        reader->copied->values++;
        reader->copied->bytes += key_size + stored_size;
    } else {
        return wg_fail(error, WG_DAMAGED, "the backup is damaged after %" PRIu64 " values",
                       reader->copied->values);
    }
    return reader->txn.bytes < COMMIT_BYTES ? WG_OK : commit(reader, error);
}

static wg_status_t read_all(reader_t *reader, const char *folder, wg_error_t *error)
{
    WG_TRY(read_header(reader, error));
    if (folder)
        WG_TRY(wg_environment_open(&reader->target, folder, WG_ENVIRONMENT_WRITE, error));
    uint64_t count = 0, key_size, stated;
    for (;; count++) {
        WG_TRY(take_number(reader, SIZE_BYTES, &key_size, error));
        if (!key_size)
            break;
        WG_TRY(read_value(reader, key_size, error));
    }
    WG_TRY(take_number(reader, COUNT_BYTES, &stated, error));
    if (stated != count || fgetc(reader->in) != EOF)
        return wg_fail(error, WG_DAMAGED, "the backup does not end where it should");
    wg_store_key_t doubt = wg_key_of(WG_KEY_DOUBT);
    wg_kv_put(&reader->txn, wg_key_bytes(&doubt), (wg_bytes_t){0});
    return commit(reader, error);
}

wg_status_t wg_backup_read(FILE *in, const char *directory, wg_verdict_t *copied, wg_path_t *aside,
                           wg_error_t *error)
{
    *copied = (wg_verdict_t){0};
    reader_t reader = {in, copied};
    wg_path_t fresh = wg_path(directory ? directory : "", WG_NEW_STORE);
    if (directory)
        wg_folder_remove(fresh.text);
    wg_status_t status = read_all(&reader, directory ? fresh.text : NULL, error);
    reader.target.suspect = status != WG_OK;
    wg_environment_close(&reader.target);
    wg_kv_txn_free(&reader.txn);
    wg_buffer_free(&reader.entry);
    if (directory && status != WG_OK)
        wg_folder_remove(fresh.text);
    return directory && status == WG_OK ? wg_store_replace(directory, "replaced", aside, error)
                                        : status;
}

bool wg_backup_is_at(const char *path)
{
    char start[MAGIC_BYTES];
    FILE *in = fopen(path, "rbe");
    if (!in)
        return false;
    bool found = fread(start, sizeof start, 1, in) == 1 && memcmp(start, MAGIC, sizeof start) == 0;
    fclose(in);
    return found;
}
