/* Memory that is freed all at once. Given an `Arena *`, a function's results live there. */
#pragma once

#include "base/error.h"

#include <stddef.h>

/* Ready for use when zeroed. */
typedef struct {
    struct ArenaBlock *blocks;
    char *next, *end;
    size_t allocated; /* bytes handed out since the last arena_free */
} Arena;

/* With a message and status 1. */
_Noreturn void exit_for_lack_of_memory(void);
void *allocate_or_exit(size_t bytes);

/* Zeroed and aligned for any type. Exits when memory runs out, so it is not for tensors. */
void *arena_alloc(Arena *arena, size_t bytes) __attribute__((returns_nonnull));
void *arena_copy(Arena *arena, const void *source, size_t bytes) __attribute__((returns_nonnull));
char *arena_string(Arena *arena, const char *text, size_t length) __attribute__((returns_nonnull));
char *arena_text(Arena *arena, const char *text) __attribute__((returns_nonnull));
char *arena_format(Arena *arena, const char *format, ...) PRINTF_LIKE(2, 3);
/* Frees everything and leaves the arena ready for use again. */
void arena_free(Arena *arena);

/* `SCOPED_ARENA(scratch);` declares one that is freed at the end of its block, however that is
 * left, as Jansson's json_auto_t is. */
#define SCOPED_ARENA(name) __attribute__((cleanup(arena_free))) Arena name = {0}

#define NEW(arena, type) ((type *)arena_alloc(arena, sizeof(type)))
#define NEW_ARRAY(arena, type, count) ((type *)arena_alloc(arena, sizeof(type) * (size_t)(count)))

/* A growing array, empty when zeroed. Pushing may move its items. */
#define LIST(type)                                                                                 \
    struct {                                                                                       \
        type *items;                                                                               \
        int count, capacity;                                                                       \
    }

#define PUSH(arena, list, ...)                                                                     \
    do {                                                                                           \
        (list).items = (__typeof__((list).items))arena_reserve(                                    \
            arena, (void *)(list).items, (list).count, &(list).capacity, sizeof *(list).items);    \
        (list).items[(list).count] = (__VA_ARGS__);                                                \
        (list).count++;                                                                            \
    } while (0)

/* The work of PUSH: returns `items`, or a larger copy if there is no room for one more. */
void *arena_reserve(Arena *arena, void *items, int count, int *capacity, size_t item_bytes)
    __attribute__((returns_nonnull));

/* Where a pointer is in a list of pointers, or the list's count if it is not there. */
#define POSITION_IN(list, pointer)                                                                 \
    pointer_position((void *const *)(list).items, (list).count, pointer)
#define HOLDS(list, pointer) (POSITION_IN(list, pointer) < (list).count)

static inline int pointer_position(void *const *items, int count, const void *pointer)
{
    int position = 0;
    while (position < count && items[position] != pointer)
        position++;
    return position;
}

typedef LIST(const char *) Strings;
