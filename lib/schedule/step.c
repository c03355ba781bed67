#include "schedule/step.h"

#include "base/text.h"
#include "schedule/bounds.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>

enum { MANY = 2 * MAX_LOOPS, MAX_STEPS = 4096 };

typedef enum {
    ON_TENSOR, /* any, inputs too */
    ON_STAGE,  /* one that is computed */
    ON_LOOPS,  /* and not inlined */
} Subject;

typedef struct {
    const char *verb;
    Error (*apply)(Step *step);
    Subject subject;
    int fewest, most; /* words after the stage */
    bool names;       /* whether an arrow may follow */
    const char *usage;
    WordKinds words[4];   /* what each of those may be; the last goes for all the rest */
    const char *keywords; /* for fnmatch */
} StepKind;

enum {
    STAGE = WORD_STAGE,
    LOOP = WORD_LOOP,
    NUMBER = WORD_NUMBER,
    KEYWORD = WORD_KEYWORD,
    OWN_LOOP = WORD_LOOP | WORD_SUBJECT,
};

#define WIDENING "as|@(f|bf|i|u)+([0-9])"

// clang-format off
static const StepKind kinds[] = {
    {"split", step_split, ON_LOOPS, 2, MANY, true, "STAGE LOOP [outer|even] FACTOR... -> LOOP...",
     {OWN_LOOP, NUMBER | KEYWORD}, "@(outer|even)"},
    {"follow_split", step_follow_split, ON_LOOPS, 3, 3, true,
     "STAGE LOOP OTHER_STAGE SPLIT_LOOP -> LOOP...", {OWN_LOOP, STAGE, LOOP}, NULL},
    {"follow_fused_split", step_follow_fused_split, ON_LOOPS, 4, MANY, true,
     "STAGE LOOP [outer] LEVEL OTHER_STAGE SPLIT_LOOP... -> LOOP LOOP",
     {OWN_LOOP, NUMBER | KEYWORD, NUMBER | STAGE, STAGE | LOOP}, "outer"},
    {"fuse", step_fuse, ON_LOOPS, 1, MANY, true, "STAGE LOOP... -> LOOP", {LOOP}, NULL},
    {"reorder", step_reorder, ON_LOOPS, 0, MANY, false, "STAGE LOOP...", {LOOP}, NULL},
    {"parallel", step_parallel, ON_LOOPS, 1, 1, false, "STAGE LOOP", {LOOP}, NULL},
    {"vectorize", step_vectorize, ON_LOOPS, 1, 1, false, "STAGE LOOP", {LOOP}, NULL},
    {"unroll", step_unroll, ON_LOOPS, 1, MANY, false, "STAGE LOOP...", {LOOP}, NULL},
    {"bind", step_bind, ON_LOOPS, 2, 2, false, "STAGE LOOP THREAD",
     {LOOP, KEYWORD}, "@(*Idx.?|vthread)"},
    {"tensorize", step_tensorize, ON_LOOPS, 1, 2, false, "STAGE LOOP [INTRINSIC]",
     {LOOP, KEYWORD}, "*_*"},
    {"pragma", step_pragma, ON_LOOPS, 2, 3, false, "STAGE [LOOP] NAME NUMBER",
     {LOOP | KEYWORD, KEYWORD | NUMBER, NUMBER}, "@(auto_*|resident_blocks)"},
    {"decompose_reduction", step_decompose_reduction, ON_LOOPS, 0, 0, false, "STAGE", {0}, NULL},
    {"compute_at", step_compute_at, ON_STAGE, 2, 2, false, "STAGE HOST LOOP", {STAGE, LOOP}, NULL},
    {"compute_inline", step_compute_inline, ON_STAGE, 0, 0, false, "STAGE", {0}, NULL},
    {"compute_root", step_compute_root, ON_STAGE, 0, 0, false, "STAGE", {0}, NULL},
    {"compute_create", step_compute_create, ON_STAGE, 0, 0, false, "STAGE", {0}, NULL},
    {"scope", step_scope, ON_LOOPS, 1, 1, false, "STAGE shared|local",
     {KEYWORD}, "@(shared|local)"},
    {"double_buffer", step_double_buffer, ON_LOOPS, 0, 0, false, "STAGE", {0}, NULL},
    {"cache_read", step_cache_read, ON_TENSOR, 1, MANY, true, "TENSOR READER... [as TYPE] -> STAGE",
     {STAGE, STAGE | KEYWORD}, "@(" WIDENING ")"},
    {"cache_write", step_cache_write, ON_LOOPS, 0, 0, true, "STAGE -> STAGE", {0}, NULL},
    {"rfactor", step_rfactor, ON_LOOPS, 1, 2, true, "STAGE LOOP [POSITION] -> STAGE",
     {LOOP, NUMBER}, NULL},
    {"layout", step_layout, ON_LOOPS, 1, MANY, false, "STAGE LOOP...", {LOOP}, NULL},
    {"storage_align", step_storage_align, ON_LOOPS, 3, 3, false, "STAGE AXIS FACTOR OFFSET",
     {LOOP, NUMBER}, NULL},
    {"prefetch", step_prefetch, ON_TENSOR, 1, 1, false, "TENSOR BYTES", {NUMBER}, NULL},
    {"pack", step_pack, ON_TENSOR, 1, 3, true, "TENSOR READER [as TYPE] -> STAGE",
     {STAGE, KEYWORD}, "@(" WIDENING ")"},
    {"rewrite_layout", step_rewrite_layout, ON_TENSOR, 1, 3, false,
     "CONSTANT none|run|create [as TYPE]", {KEYWORD}, "@(none|run|create|" WIDENING ")"},
    {"winograd", step_winograd, ON_LOOPS, 1, 1, false, "STAGE TILE", {NUMBER}, NULL},
};
// clang-format on

static const StepKind *kind_of(const char *verb)
{
    for (int i = 0; i < COUNT(kinds); i++) {
        if (same_text(kinds[i].verb, verb))
            return &kinds[i];
    }
    return NULL;
}

bool step_has_keyword(const char *verb, const char *word)
{
    const StepKind *kind = kind_of(verb);
    return kind && kind->keywords && fnmatch(kind->keywords, word, FNM_EXTMATCH) == 0;
}

WordKinds step_word_kinds(const char *verb, int position)
{
    if (position < 2)
        return WORD_SUBJECT | (position == 0 ? WORD_KEYWORD : WORD_STAGE);
    const StepKind *kind = kind_of(verb);
    int word = 0;
    while (kind && word < position - 2 && word + 1 < COUNT(kind->words) && kind->words[word + 1])
        word++;
    return kind ? kind->words[word] : 0;
}

Strings split_words(Arena *arena, const char *line)
{
    Strings words = {0};
    for (line += strspn(line, " \t\r\n"); *line && *line != '#'; line += strspn(line, " \t\r\n")) {
        size_t length = strcspn(line, " \t\r\n#");
        PUSH(arena, words, arena_string(arena, line, length));
        line += length;
    }
    return words;
}

static Error find_kind(Arena *arena, const char *verb, const StepKind **kind)
{
    *kind = kind_of(verb);
    if (*kind)
        return success();
    Text known = {.arena = arena};
    for (int i = 0; i < COUNT(kinds); i++)
        text_add(&known, " %s", kinds[i].verb);
    return failure("unknown step %s; there are:%s", verb, text_string(&known));
}

/* Names reach symbols of the generated code, so they stay plain. */
static Error check_name(const char *name)
{
    bool plain = isalpha((unsigned char)name[0]) || name[0] == '_';
    for (const char *at = name; *at; at++)
        plain = plain && (isalnum((unsigned char)*at) || *at == '_' || *at == '.');
    return plain ? success()
                 : failure("%s is no name: use letters, digits, `_` and `.`, a letter first", name);
}

static Error apply_line(Schedule *schedule, const char *line)
{
    Arena *arena = schedule->ir->arena;
    Strings all = split_words(arena, line);
    if (all.count == 0)
        return success();
    const StepKind *kind = NULL;
    TRY(find_kind(arena, all.items[0], &kind));
    Step step = {.schedule = schedule};
    bool arrow = false;
    for (int i = 2; i < all.count; i++) {
        if (!arrow && same_text(all.items[i], "->")) {
            arrow = true;
        } else if (arrow) {
            TRY(check_name(all.items[i]));
            PUSH(arena, step.names, all.items[i]);
        } else {
            PUSH(arena, step.words, all.items[i]);
        }
    }
    if (all.count < 2 || step.words.count < kind->fewest || step.words.count > kind->most ||
        (arrow && (!kind->names || step.names.count == 0)))
        return failure("expected `%s %s`", kind->verb, kind->usage);
    TRY(find_stage(schedule, all.items[1], &step.stage));
    if (kind->subject != ON_TENSOR && !step.stage->body)
        return failure("%s is given, not computed", step.stage->name);
    if (kind->subject == ON_LOOPS && step.stage->place == PLACE_INLINE)
        return failure("%s is inlined, so it has no loops", step.stage->name);
    return kind->apply(&step);
}

Error schedule_apply(Schedule *schedule, const char *line)
{
    Arena *arena = schedule->ir->arena;
    if (schedule->steps.count == MAX_STEPS)
        return failure("a schedule has at most %d steps", MAX_STEPS);
    schedule->step = arena_format(arena, "step %d `%s`", schedule->steps.count + 1, line);
    Error error = apply_line(schedule, line);
    if (error.failed)
        return failure("%s: %s", schedule->step, error.message);
    PUSH(arena, schedule->steps, line);
    return success();
}

Error step_apply_inner(Schedule *schedule, const char *format, ...)
{
    Text line = {.arena = schedule->ir->arena};
    va_list arguments;
    va_start(arguments, format);
    text_add_list(&line, format, arguments);
    va_end(arguments);
    return apply_line(schedule, text_string(&line));
}

Error schedule_replay(Arena *arena, const Task *task, const Strings *steps, Schedule **schedule)
{
    *schedule = schedule_new(arena, task);
    for (int i = 0; i < steps->count; i++)
        TRY(schedule_apply(*schedule, steps->items[i]));
    return infer_bounds(*schedule);
}

Error step_number(const Step *step, int word, int64_t lowest, int64_t *number)
{
    const int64_t highest = INT64_C(1) << 46;
    const char *text = step->words.items[word];
    char *end = NULL;
    errno = 0;
    *number = strtoll(text, &end, 10);
    if (errno || *end || *number < lowest || *number > highest)
        return failure("expected a whole number from %" PRId64 " to 2^46, found %s", lowest, text);
    return success();
}

Error step_loop(const Step *step, int word, Loop **loop)
{
    int position = 0;
    TRY(find_loop(step->schedule, step->stage, step->words.items[word], &position));
    *loop = step->stage->loops.items[position];
    return success();
}

Error step_new_name(const Step *step, const char *suffix, const char **name)
{
    if (step->names.count > 1)
        return failure("expected one name after the arrow");
    *name = step->names.count
                ? step->names.items[0]
                : arena_format(step->schedule->ir->arena, "%s.%s", step->stage->name, suffix);
    return success();
}

Error step_widening(Step *step, Type *type)
{
    Type own = *type = step->stage->buffer->type;
    int count = step->words.count;
    if (count < 3 || !same_text(step->words.items[count - 2], "as"))
        return success();
    step->words.count -= 2;
    if (!type_from_name(step->words.items[count - 1], type))
        return failure("unknown type %s", step->words.items[count - 1]);
    const TypeInfo *from = &type_info[own];
    const TypeInfo *to = &type_info[*type];
    if (*type != own &&
        (from->is_float != to->is_float || to->bytes <= from->bytes || to->lowest > from->lowest))
        return failure("%s cannot hold every %s", to->name, from->name);
    return success();
}
