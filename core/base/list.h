/* An intrusive doubly linked list. Zero is an empty list, and a link that is in none. */
#pragma once

#include "core/base/status.h"

typedef struct wg_link {
    struct wg_link *next, *previous;
    struct wg_list *list;
} wg_link_t;

typedef struct wg_list {
    wg_link_t *first, *last;
    size_t count;
} wg_list_t;

static inline void *wg_link_owner(const wg_link_t *link, size_t offset)
{
    return link ? (char *)link - offset : NULL;
}

/* The struct whose `member` is `link`; NULL for NULL. */
#define WG_OWNER(link, type, member) ((type *)wg_link_owner((link), offsetof(type, member)))

/* Visits each item. The body may remove the current one, and no other. */
#define WG_LIST_EACH(type, item, list, member) /* NOLINTNEXTLINE(bugprone-macro-parentheses) */    \
    for (type *item = WG_OWNER((list)->first, type, member), *item##_next;                         \
         (item) && (item##_next = WG_OWNER((item)->member.next, type, member), true);              \
         (item) = item##_next)

/* Does nothing to a link that is in no list. */
static inline void wg_list_remove(wg_link_t *link)
{
    wg_list_t *list = link->list;
    if (!list)
        return;
    *(link->previous ? &link->previous->next : &list->first) = link->next;
    *(link->next ? &link->next->previous : &list->last) = link->previous;
    list->count--;
    *link = (wg_link_t){0};
}

/* Moves `link` to the end of `list`, out of any list that it was in. */
static inline void wg_list_append(wg_list_t *list, wg_link_t *link)
{
    wg_list_remove(link);
    *link = (wg_link_t){.previous = list->last, .list = list};
    *(list->last ? &list->last->next : &list->first) = link;
    list->last = link;
    list->count++;
}

/* Puts `link`, which is in no list, before `next`; or at the end if that is NULL. */
static inline void wg_list_insert(wg_list_t *list, wg_link_t *link, wg_link_t *next)
{
    *link = (wg_link_t){next, next ? next->previous : list->last, list};
    *(link->previous ? &link->previous->next : &list->first) = link;
    *(next ? &next->previous : &list->last) = link;
    list->count++;
}
