/* kiln compare: rebuilds, checks and races the best kernels of two databases. */
#include "export/compare.h"
#include "base/text.h"

#include <math.h>
#include <stdlib.h>

/* Without its sign, 0.03 could mean either. */
static bool read_percentage(const char *text, double *fraction)
{
    char *end = NULL;
    *fraction = strtod(text, &end) / 100;
    bool plain = !*end && (*fraction == 0 || *fraction >= 0.01);
    return end != text && (same_text(end, "%") || plain) && isfinite(*fraction) && *fraction >= 0;
}

int main(int argc, char **argv)
{
    Gate gate = {.race_time = 2};
    const char *slowdown = "3%";
    const Option options[] = {
        {"max-slowdown", .text = &slowdown, .value = "P%",
         .help = "let a kernel take this much longer than the old one (default 3%)"},
        {"race-time", .number = &gate.race_time, .value = "S",
         .help = "spend about S seconds on each race (default 2)"},
        {"strict", .flag = &gate.strict,
         .help = "also exit 1 on a damaged line, or a task that was not compared"},
        {0},
    };
    const Command command = {
        .name = "compare",
        .operands = "OLD NEW",
        .summary = "Rebuild, check and race the best kernels of two databases. Prints a table, "
                   "and exits 1 on a wrong result or a slowdown.",
        .example = "kiln compare released.jsonl retuned.jsonl --max-slowdown 5%",
        .options = options,
    };
    Arena arena = {0};
    Strings files = {0};
    int status = 0;
    if (parse_options(&arena, &command, argc, argv, &files, &status)) {
        if (files.count != 2)
            status = usage_error(&command, "it takes two databases, OLD and NEW");
        else if (!read_percentage(slowdown, &gate.allowed))
            status = usage_error(
                &command, "--max-slowdown takes a percentage such as 3%%, not `%s`", slowdown);
        else
            status = exit_status(&command, compare_databases(&arena, &command, files.items, gate));
    }
    arena_free(&arena);
    return status;
}
