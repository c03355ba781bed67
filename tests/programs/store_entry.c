/* usage: store_entry NAME [BYTES]
 * Puts an entry of that size into the store and prints its path; without BYTES, looks it up. */
#include "store/store.h"

#include "base/file.h"

#include <stdio.h>
#include <stdlib.h>

static Error use_store(Arena *arena, const char *name, const char *size)
{
    const char *path = NULL;
    TRY(store_path(arena, id_of_text(name), ".bin", &path));
    if (size) {
        const char *temporary = NULL;
        size_t bytes = strtoul(size, NULL, 10);
        TRY(store_temporary(arena, &temporary));
        TRY(file_write(temporary, arena_alloc(arena, bytes), bytes));
        TRY(store_commit(temporary, path));
    }
    if (!store_has(path))
        return failure("%s is not in the store", name);
    puts(path);
    return success();
}

int main(int argc, char **argv)
{
    Arena arena = {0};
    Error error = argc > 1 ? use_store(&arena, argv[1], argv[2]) : failure("name an entry");
    arena_free(&arena);
    if (error.failed)
        fprintf(stderr, "%s\n", error.message);
    return error.failed;
}
