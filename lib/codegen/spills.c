/* LLVM notes each block's loop and each spill in the comments of its assembly. */
#include "codegen/spills.h"

typedef struct {
    const char *name; /* of the phase being read, or NULL */
    bool innermost;   /* whether the current block is in an innermost loop */
    const char *loop; /* "Header=BBn_m ", as the other blocks of the latest such loop name it */
    const char *label;
    int instructions, spills, reloads;
} Tally;

/* Whether the instruction moves whole vector registers: xmm, ymm or zmm, or aarch64's q. */
static bool moves_vectors(const char *line)
{
    return (strstr(line, "mm") || strstr(line, "\tq")) &&
           (strstr(line, "16-byte") || strstr(line, "32-byte") || strstr(line, "64-byte"));
}

static void read_line(Arena *arena, Tally *tally, const char *line)
{
    if (strncmp(line, ".LBB", 4) == 0 || strncmp(line, "# %bb.", 6) == 0 ||
        strncmp(line, "// %bb.", 7) == 0) {
        tally->label = arena_string(arena, line + 2, strcspn(line + 2, ":"));
        tally->innermost = tally->loop && strstr(line, tally->loop);
    }
    if (strstr(line, "Inner Loop Header")) {
        tally->innermost = true;
        tally->loop = arena_format(arena, "Header=%s ", tally->label);
    }
    if (!tally->innermost || line[0] != '\t' || line[1] == '.')
        return;
    bool vector = moves_vectors(line);
    tally->instructions++;
    tally->spills += vector && strstr(line, "Spill");
    tally->reloads += vector && strstr(line, "Reload");
}

void describe_spills(Text *text, const char *assembly)
{
    Tally tally = {0};
    while (*assembly) {
        size_t length = strcspn(assembly, "\n");
        const char *line = arena_string(text->arena, assembly, length);
        assembly += length + (assembly[length] == '\n');
        const char *symbol = arena_string(text->arena, line, strcspn(line, ": \t"));
        if (line[strlen(symbol)] == ':' && strstr(symbol, ".phase") && !strstr(symbol, ".entry") &&
            line[0] != '.') {
            tally = (Tally){.name = symbol, .label = ""};
        } else if (tally.name && strncmp(line, ".Lfunc_end", 10) == 0) {
            text_add(text,
                     "%s: %d vector spills and %d reloads among the %d instructions of its "
                     "innermost loops\n",
                     tally.name, tally.spills, tally.reloads, tally.instructions);
            tally.name = NULL;
        } else if (tally.name) {
            read_line(text->arena, &tally, line);
        }
    }
}
