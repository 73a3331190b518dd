#include "storage/host/pages.h"

#include <errno.h>
#include <fcntl.h>
#include <lmdb.h>
#include <sys/stat.h>
#include <unistd.h>

/* The file's layout, which LMDB does not export. Numbers have the host's order and word size. */
_Static_assert(MDB_VERSION_MAJOR == 0 && MDB_VERSION_MINOR == 9, "this reads LMDB 0.9's pages");

#define MAGIC 0xBEEFC0DEU
#define NO_PAGE SIZE_MAX

enum { BRANCH = 1, LEAF = 2, LARGE = 4 }; /* Kinds of page. */
enum { NODE_IS_LARGE = 1, HEADER_PAGES = 2, DEPTH_MAX = 32 };
enum { PAGE_MIN_BYTES = 512, PAGE_MAX_BYTES = 32 << 10, VALUE_MAX_BYTES = 256 << 20 };

/* Pages that one commit both takes and frees are counted, but need not be in the file. */
enum { UNWRITTEN_MAX_BYTES = 256 << 20 };

typedef struct {
    size_t number;
    uint16_t pad, kind;
    union {
        uint16_t slots_end; /* The offsets of its nodes follow the header. */
        uint32_t run;       /* How many pages a large value has. */
    };
} page_t;

/* Followed by the key, and then by the value or the number of its first page. */
typedef struct {
    uint32_t size; /* In a branch, the low bits of a child's number. */
    uint16_t flags, key_size;
} node_t;

typedef struct {
    uint32_t page_bytes;
    uint16_t flags, depth;
    size_t branches, leaves, large_pages, entries, root;
} tree_t;

typedef struct {
    page_t page;
    uint32_t magic, version;
    size_t address, map_bytes;
    tree_t free, values;
    size_t last_page, commit;
} header_t;

enum { UNSEEN, USED, FREE };

typedef struct comb comb_t;
/* Takes a leaf's entry, and returns whether it is sound. */
typedef bool take_t(comb_t *comb, wg_found_t how, wg_bytes_t key, wg_bytes_t stored);

struct comb {
    int fd;
    size_t page_bytes, page_count;
    uint8_t *states;
    wg_buffer_t large;
    wg_found_visit_t *visit;
    void *context;

    take_t *take;   /* For the tree being walked, */
    size_t entries; /* which has given so many, */
    bool whole;     /* and shown no damage. */
    bool free_known;
};

static bool read_at(int fd, void *out, size_t size, uint64_t at)
{
    return pread(fd, out, size, (off_t)at) == (ssize_t)size;
}

static bool read_header(int fd, uint64_t at, header_t *header)
{
    return read_at(fd, header, sizeof *header, at) && header->magic == MAGIC;
}

/* Returns the size of a page. A header that is lost has no magic. */
static size_t read_headers(int fd, header_t headers[HEADER_PAGES])
{
    size_t native = WG_MIN((size_t)sysconf(_SC_PAGESIZE), PAGE_MAX_BYTES), found = 0;
    for (size_t size = PAGE_MIN_BYTES; size <= PAGE_MAX_BYTES && !found; size *= 2)
        found = read_header(fd, size, &headers[1]) ? size : 0;
    if (!found)
        headers[1].magic = 0;
    if (!read_header(fd, 0, &headers[0]))
        headers[0].magic = 0;
    return found ? found : native;
}

bool wg_pages_headers_agree(const char *path)
{
    header_t headers[HEADER_PAGES];
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return true;
    struct stat file = {0};
    fstat(fd, &file);
    size_t page_bytes = read_headers(fd, headers);
    close(fd);
    for (const header_t *header = headers; header < headers + HEADER_PAGES; header++) {
        if (!header->magic || header->free.page_bytes != page_bytes || header->values.flags ||
            header->free.flags != headers->free.flags ||
            header->last_page > ((uint64_t)file.st_size + UNWRITTEN_MAX_BYTES) / page_bytes)
            return false;
    }
    size_t even = headers[0].commit, odd = headers[1].commit;
    return even + 1 == odd || odd + 1 == even || (!even && !odd);
}

static bool read_page(const comb_t *comb, size_t number, void *out, size_t size)
{
    return number >= HEADER_PAGES && number < comb->page_count &&
           read_at(comb->fd, out, size, (uint64_t)number * comb->page_bytes);
}

static size_t run_of(const comb_t *comb, size_t value_bytes)
{
    return (sizeof(page_t) + value_bytes + comb->page_bytes - 1) / comb->page_bytes;
}

static wg_bytes_t read_large(comb_t *comb, size_t first, size_t size)
{
    if (size > VALUE_MAX_BYTES || first >= comb->page_count ||
        run_of(comb, size) > comb->page_count - first)
        return (wg_bytes_t){0};
    uint8_t *bytes = wg_buffer_reserve(&comb->large, sizeof(page_t) + size);
    return read_page(comb, first, bytes, sizeof(page_t) + size)
               ? wg_bytes(bytes + sizeof(page_t), size)
               : (wg_bytes_t){0};
}

static bool read_node(const comb_t *comb, const uint8_t *page, size_t at, node_t *node)
{
    if (at < sizeof(page_t) || at + sizeof *node > comb->page_bytes)
        return false;
    memcpy(node, page + at, sizeof *node);
    return node->key_size <= WG_KV_KEY_MAX &&
           at + sizeof *node + node->key_size <= comb->page_bytes;
}

static bool take_node(comb_t *comb, const uint8_t *page, size_t at, wg_found_t how)
{
    node_t node;
    if (!read_node(comb, page, at, &node) || !node.key_size || node.flags > NODE_IS_LARGE)
        return false;
    wg_bytes_t key = wg_bytes(page + at + sizeof node, node.key_size), stored = {0};
    size_t room = comb->page_bytes - at - sizeof node - key.size, first = NO_PAGE;
    if (how == WG_FOUND_FREED)
        return comb->take(comb, how, key, stored);
    if (node.flags && room >= sizeof first) {
        memcpy(&first, key.data + key.size, sizeof first);
        stored = read_large(comb, first, node.size);
    } else if (!node.flags && node.size <= room) {
        stored = wg_bytes(key.data + key.size, node.size);
    }
    if (!comb->take(comb, how, key, stored))
        return false;
    if (node.flags && stored.size)
        memset(comb->states + first, USED, run_of(comb, stored.size));
    return true;
}

static size_t slot_count(const comb_t *comb, const uint8_t *page)
{
    size_t end = ((const page_t *)page)->slots_end;
    return end < sizeof(page_t) || end > comb->page_bytes ? 0 : (end - sizeof(page_t)) / 2;
}

static size_t slot(const uint8_t *page, size_t index)
{
    return ((const uint16_t *)(page + sizeof(page_t)))[index];
}

static void take_leaf(comb_t *comb, const uint8_t *page, wg_found_t how)
{
    size_t count = slot_count(comb, page);
    bool sound = count && ((const page_t *)page)->kind == LEAF;
    for (size_t i = 0; i < count; i++)
        sound &= take_node(comb, page, slot(page, i), how);
    comb->entries += count;
    if (sound || how == WG_FOUND_FREED)
        return;
    /* Nodes outlive the slots that point to them, among the remains of erased ones. */
    comb->whole = false;
    for (size_t at = sizeof(page_t); at < comb->page_bytes; at += 2)
        take_node(comb, page, at, WG_FOUND_DOUBTFUL);
}

static void walk(comb_t *comb, size_t number, unsigned depth)
{
    uint8_t *page = wg_alloc(comb->page_bytes);
    if (depth == DEPTH_MAX || !read_page(comb, number, page, comb->page_bytes) ||
        comb->states[number] != UNSEEN) {
        /* Either the way here or the free list is wrong. */
        if (number < comb->page_count && comb->states[number] == FREE)
            comb->free_known = false;
        comb->whole = false;
        free(page);
        return;
    }
    comb->states[number] = USED;
    if (((page_t *)page)->kind != BRANCH)
        take_leaf(comb, page, WG_FOUND_CURRENT);
    for (size_t i = 0; ((page_t *)page)->kind == BRANCH && i < slot_count(comb, page); i++) {
        node_t node;
        if (read_node(comb, page, slot(page, i), &node))
            walk(comb, (size_t)(node.size | (uint64_t)node.flags << 32), depth + 1);
        else
            comb->whole = false;
    }
    free(page);
}

/* Returns whether it was whole. */
static bool walk_tree(comb_t *comb, const tree_t *tree, take_t *take)
{
    comb->take = take;
    comb->entries = 0;
    comb->whole = true;
    if (tree->root != NO_PAGE)
        walk(comb, tree->root, 0);
    return comb->whole && comb->entries == tree->entries;
}

/* The pages that one commit freed: their count, then their numbers, falling. */
static bool take_free_list(comb_t *comb, wg_found_t how, wg_bytes_t key, wg_bytes_t stored)
{
    size_t count, number, previous = NO_PAGE;
    if (how != WG_FOUND_CURRENT || key.size != sizeof count || stored.size < sizeof count)
        return false;
    memcpy(&count, stored.data, sizeof count);
    if (count >= stored.size / sizeof count)
        return false;
    for (size_t i = 1; i <= count; i++, previous = number) {
        memcpy(&number, stored.data + i * sizeof number, sizeof number);
        if (number < HEADER_PAGES || number >= previous)
            return false;
        if (number < comb->page_count)
            comb->states[number] = FREE;
    }
    return true;
}

static bool take_value(comb_t *comb, wg_found_t how, wg_bytes_t key, wg_bytes_t stored)
{
    return comb->visit(comb->context, how, key, stored);
}

static bool is_free(const comb_t *comb, size_t number)
{
    return comb->free_known && comb->states[number] == FREE;
}

/* Reads the header of a page that the tree did not lead to; false unless it is one. */
static bool read_stray(const comb_t *comb, size_t number, page_t *header)
{
    return comb->states[number] != USED && read_page(comb, number, header, sizeof *header) &&
           header->number == number;
}

/* A page that is not free is in use, so with a sound free list a stray leaf is a current one. */
static void take_stray_leaves(comb_t *comb)
{
    uint8_t *page = wg_alloc(comb->page_bytes);
    comb->take = take_value;
    for (size_t number = HEADER_PAGES; number < comb->page_count; number++) {
        page_t header;
        if (!read_stray(comb, number, &header))
            continue;
        wg_found_t how = is_free(comb, number) ? WG_FOUND_FREED
                         : comb->free_known    ? WG_FOUND_CURRENT
                                               : WG_FOUND_DOUBTFUL;
        if (header.kind == LEAF && read_page(comb, number, page, comb->page_bytes))
            take_leaf(comb, page, how);
    }
    free(page);
}

static void take_keyless(comb_t *comb)
{
    for (size_t number = HEADER_PAGES; number < comb->page_count; number++) {
        page_t header;
        if (is_free(comb, number) || !read_stray(comb, number, &header) || header.kind != LARGE ||
            !header.run || header.run > VALUE_MAX_BYTES / comb->page_bytes)
            continue;
        wg_bytes_t pages = read_large(comb, number, header.run * comb->page_bytes - sizeof header);
        if (pages.size && take_value(comb, WG_FOUND_KEYLESS, (wg_bytes_t){0}, pages))
            number += header.run - 1;
    }
}

/* Returns whether that gave every value. */
static bool walk_trees(comb_t *comb, const header_t *header)
{
    comb->free_known = walk_tree(comb, &header->free, take_free_list);
    if (!comb->free_known)
        memset(comb->states, UNSEEN, comb->page_count);
    size_t used =
        HEADER_PAGES + header->values.branches + header->values.leaves + header->values.large_pages;
    for (size_t number = HEADER_PAGES; number < comb->page_count; number++)
        used += comb->states[number] != UNSEEN;
    /* The list has no checksum, but every page must be accounted for. */
    comb->free_known &= used == header->last_page + 1;
    bool whole = walk_tree(comb, &header->values, take_value);
    /* What lies beyond was written by a commit that never ended. */
    if (comb->free_known)
        comb->page_count = WG_MIN(comb->page_count, header->last_page + 1);
    return whole;
}

wg_status_t wg_pages_comb(const char *path, wg_found_visit_t *visit, void *context,
                          wg_error_t *error)
{
    comb_t comb = {.fd = open(path, O_RDONLY | O_CLOEXEC), .visit = visit, .context = context};
    if (comb.fd < 0)
        return wg_fail(error, WG_IO, "cannot read %s: %s", path, strerror(errno));
    struct stat file = {0};
    fstat(comb.fd, &file);
    header_t headers[HEADER_PAGES];
    comb.page_bytes = read_headers(comb.fd, headers);
    comb.page_count = (size_t)(file.st_size / (off_t)comb.page_bytes);
    comb.states = wg_alloc(comb.page_count + 1);
    const header_t *newest =
        &headers[!headers[0].magic || (headers[1].magic && headers[1].commit > headers[0].commit)];
    if (!newest->magic || !walk_trees(&comb, newest)) {
        take_stray_leaves(&comb);
        take_keyless(&comb);
    }
    free(comb.states);
    wg_buffer_free(&comb.large);
    close(comb.fd);
    return WG_OK;
}
