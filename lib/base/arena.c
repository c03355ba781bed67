#include "base/arena.h"

#include <errno.h>
#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef __SANITIZE_ADDRESS__
enum { BLOCK_BYTES = 1 }; /* a block for each allocation, so that overruns are seen */
#else
enum { BLOCK_BYTES = 60 * 1024 };
#endif

struct ArenaBlock {
    struct ArenaBlock *next;
    max_align_t data[];
};

void exit_for_lack_of_memory(void)
{
    fputs("kiln: out of memory\n", stderr);
    errno = ENOMEM; /* for memory_ran_out */
    exit(EXIT_FAILURE);
}

void *allocate_or_exit(size_t bytes)
{
    void *memory = malloc(bytes);
    if (!memory)
        exit_for_lack_of_memory();
    return memory;
}

static void add_block(Arena *arena, size_t bytes)
{
    size_t room = bytes > BLOCK_BYTES ? bytes : BLOCK_BYTES;
    struct ArenaBlock *block = allocate_or_exit(sizeof *block + room);
    block->next = arena->blocks;
    arena->blocks = block;
    arena->next = (char *)block->data;
    arena->end = arena->next + room;
}

void *arena_alloc(Arena *arena, size_t bytes)
{
    size_t rounded = (bytes + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    if (!arena->next || rounded > (size_t)(arena->end - arena->next))
        add_block(arena, rounded);
    void *memory = arena->next;
    arena->next += rounded;
    arena->allocated += rounded;
    return memset(memory, 0, rounded);
}

void *arena_copy(Arena *arena, const void *source, size_t bytes)
{
    void *copy = arena_alloc(arena, bytes);
    return bytes ? memcpy(copy, source, bytes) : copy;
}

char *arena_string(Arena *arena, const char *text, size_t length)
{
    return memcpy(arena_alloc(arena, length + 1), text, length);
}

char *arena_text(Arena *arena, const char *text)
{
    return arena_string(arena, text, strlen(text));
}

char *arena_format(Arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t bytes = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = arena_alloc(arena, bytes);
    va_start(arguments, format);
    vsnprintf(text, bytes, format, arguments);
    va_end(arguments);
    return text;
}

void arena_free(Arena *arena)
{
    while (arena->blocks) {
        struct ArenaBlock *block = arena->blocks;
        arena->blocks = block->next;
        free(block);
    }
    *arena = (Arena){0};
}

void *arena_reserve(Arena *arena, void *items, int count, int *capacity, size_t item_bytes)
{
    if (items && count < *capacity)
        return items;
    *capacity = count < 4 ? 8 : 2 * count;
    void *larger = arena_alloc(arena, (size_t)*capacity * item_bytes);
    return items ? memcpy(larger, items, (size_t)count * item_bytes) : larger;
}
