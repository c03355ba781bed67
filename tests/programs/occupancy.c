/* Reads lines of "GENERATION THREADS REGISTERS SHARED_BYTES", and adds the resident blocks. */
#include "target/cuda.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(void)
{
    char line[128];
    while (fgets(line, sizeof line, stdin)) {
        Arena arena = {0};
        Target target;
        char *rest = line + strcspn(line, " ");
        const char *generation = arena_string(&arena, line, (size_t)(rest - line));
        if (cuda_describe_generation(&arena, generation, &target).failed)
            return 1;
        double threads = strtod(rest, &rest);
        double registers = strtod(rest, &rest);
        double bytes = strtod(rest, &rest);
        printf("%s %.0f %.0f %.0f %.0f\n", generation, threads, registers, bytes,
               cuda_resident_blocks(&target.gpu, threads, registers, bytes));
        arena_free(&arena);
    }
    return 0;
}
