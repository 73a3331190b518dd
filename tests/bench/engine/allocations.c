/* Preloaded into a node, counts its calls of the allocator and prints the sum at exit. */
#include <stdio.h>
#include <stdlib.h>

#define EXPORTED __attribute__((visibility("default")))

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *memory, size_t size);

static _Atomic unsigned long long calls;

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved names */
EXPORTED void *malloc(size_t size)
{
    calls++;
    return __libc_malloc(size);
}

EXPORTED void *calloc(size_t count, size_t size)
{
    calls++;
    return __libc_calloc(count, size);
}

EXPORTED void *realloc(void *memory, size_t size)
{
    calls++;
    return __libc_realloc(memory, size);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

__attribute__((destructor)) static void report(void)
{
    fprintf(stderr, "allocations: %llu\n", calls);
}
