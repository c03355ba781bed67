#include "schedule/step.h"

#include "base/text.h"
#include "schedule/recur.h"

#include <ctype.h>
#include <fnmatch.h>
#include <inttypes.h>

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
    int fewest, most;     /* words after the stage */
    const char *usage;    /* an arrow may follow only if this has one */
    WordKinds words[4];   /* what each of those words may be; the last goes for all the rest */
    int variant;          /* for `apply` */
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
    {"split", step_split, ON_LOOPS, 2, MANY, "STAGE LOOP [outer|even] FACTOR... -> LOOP...",
     {OWN_LOOP, NUMBER | KEYWORD}, .keywords = "@(outer|even)"},
    {"follow_split", step_follow_split, ON_LOOPS, 3, 3,
     "STAGE LOOP OTHER_STAGE SPLIT_LOOP -> LOOP...", .words = {OWN_LOOP, STAGE, LOOP}},
    {"follow_fused_split", step_follow_fused_split, ON_LOOPS, 4, MANY,
     "STAGE LOOP [outer] LEVEL OTHER_STAGE SPLIT_LOOP... -> LOOP LOOP",
     {OWN_LOOP, NUMBER | KEYWORD, NUMBER | STAGE, STAGE | LOOP}, .keywords = "outer"},
    {"fuse", step_fuse, ON_LOOPS, 1, MANY, "STAGE LOOP... -> LOOP", .words = {LOOP}},
    {"reorder", step_reorder, ON_LOOPS, 0, MANY, "STAGE LOOP...", .words = {LOOP}},
    {"parallel", step_mark, ON_LOOPS, 1, 1, "STAGE LOOP", {LOOP}, .variant = MARK_PARALLEL},
    {"vectorize", step_mark, ON_LOOPS, 1, 1, "STAGE LOOP", {LOOP}, .variant = MARK_VECTORIZE},
    {"unroll", step_mark, ON_LOOPS, 1, MANY, "STAGE LOOP...", {LOOP}, .variant = MARK_UNROLL},
    {"bind", step_bind, ON_LOOPS, 2, 2, "STAGE LOOP THREAD",
     {LOOP, KEYWORD}, .keywords = "@(*Idx.?|vthread)"},
    {"tensorize", step_tensorize, ON_LOOPS, 1, 2, "STAGE LOOP [INTRINSIC]",
     {LOOP, KEYWORD}, .keywords = "*_*"},
    {"pragma", step_pragma, ON_LOOPS, 2, 3, "STAGE [LOOP] NAME NUMBER",
     {LOOP | KEYWORD, KEYWORD | NUMBER, NUMBER}, .keywords = "@(auto_*|resident_blocks)"},
    {"decompose_reduction", step_decompose_reduction, ON_LOOPS, 0, 0, .usage = "STAGE"},
    {"compute_at", step_compute_at, ON_STAGE, 2, 2, "STAGE HOST LOOP", .words = {STAGE, LOOP}},
    {"compute_inline", step_compute_inline, ON_STAGE, 0, 0, .usage = "STAGE"},
    {"compute_root", step_place, ON_STAGE, 0, 0, "STAGE", .variant = PLACE_ROOT},
    {"compute_create", step_place, ON_STAGE, 0, 0, "STAGE", .variant = PLACE_CREATE},
    {"compute_with", step_compute_with, ON_LOOPS, 1, 2, "OUTPUT HOST [LOOP]", .words = {STAGE, LOOP}},
    {"slide", step_slide, ON_LOOPS, 0, 0, .usage = "STAGE"},
    {"scope", step_scope, ON_LOOPS, 1, 1, "STAGE shared|local",
     {KEYWORD}, .keywords = "@(shared|local)"},
    {"double_buffer", step_double_buffer, ON_LOOPS, 0, 0, .usage = "STAGE"},
    {"cache_read", step_cache_read, ON_TENSOR, 1, MANY, "TENSOR READER... [as TYPE] -> STAGE",
     {STAGE, STAGE | KEYWORD}, .keywords = "@(" WIDENING ")"},
    {"cache_write", step_cache_write, ON_LOOPS, 0, 0, .usage = "STAGE -> STAGE"},
    {"rfactor", step_rfactor, ON_LOOPS, 1, 2, "STAGE LOOP [POSITION] -> STAGE",
     .words = {LOOP, NUMBER}},
    {"layout", step_layout, ON_LOOPS, 1, MANY, "STAGE LOOP...", .words = {LOOP}},
    {"storage_align", step_storage_align, ON_LOOPS, 3, 3, "STAGE AXIS FACTOR OFFSET",
     .words = {LOOP, NUMBER}},
    {"prefetch", step_prefetch, ON_TENSOR, 1, 1, "TENSOR BYTES", .words = {NUMBER}},
    {"stream", step_stream, ON_LOOPS, 0, 0, .usage = "STAGE"},
    {"pack", step_pack, ON_TENSOR, 1, MANY, "TENSOR READER... [as TYPE] -> STAGE",
     {STAGE, STAGE | KEYWORD}, .keywords = "@(" WIDENING ")"},
    {"rewrite_layout", step_rewrite_layout, ON_TENSOR, 1, 3, "CONSTANT none|run|create [as TYPE]",
     {KEYWORD}, .keywords = "@(none|run|create|" WIDENING ")"},
    {"unroll_reduction", step_unroll_reduction, ON_LOOPS, 0, 0, .usage = "STAGE"},
    {"scatter", step_scatter, ON_LOOPS, 1, MANY, "STAGE AXIS... -> STAGE", .words = {LOOP}},
    {"trim", step_trim, ON_LOOPS, 0, 0, .usage = "STAGE"},
    {"online_softmax", step_online_softmax, ON_LOOPS, 1, 1, "PEAK BLOCK", .words = {NUMBER}},
    {"recur", step_recur, ON_LOOPS, 0, MANY,
     "STAGE [with STAGE]... [across AXIS WIDTH] [unroll STEPS|blocks STEPS]",
     {KEYWORD, STAGE | LOOP | NUMBER | KEYWORD}, .keywords = "@(with|across|unroll|blocks)"},
    {"scan", step_scan, ON_LOOPS, 0, 1, "STAGE [BLOCK]", .words = {NUMBER}},
    {"skew", step_skew, ON_LOOPS, 0, 0, .usage = "STAGE -> STAGE"},
    {"narrow", step_narrow, ON_LOOPS, 0, 0, .usage = "STAGE"},
    {"winograd", step_winograd, ON_LOOPS, 1, 1, "STAGE TILE", .words = {NUMBER}},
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

static Error unknown_step(Arena *arena, const char *verb)
{
    Text known = {.arena = arena};
    for (int i = 0; i < COUNT(kinds); i++)
        text_add(&known, " %s", kinds[i].verb);
    return failure("unknown step %s; there are:%s", verb, text_string(&known));
}

bool is_plain_name(const char *name, const char *marks)
{
    bool plain = isalpha((unsigned char)name[0]) || name[0] == '_';
    for (const char *at = name; *at; at++)
        plain = plain && (isalnum((unsigned char)*at) || strchr(marks, *at));
    return plain;
}

static Error apply_line(Schedule *schedule, const char *line)
{
    Arena *arena = schedule->ir->arena;
    Strings all = split_words(arena, line);
    if (all.count == 0)
        return success();
    const StepKind *kind = kind_of(all.items[0]);
    if (!kind)
        return unknown_step(arena, all.items[0]);
    Step step = {schedule, .variant = kind->variant};
    bool arrow = false;
    for (int i = 2; i < all.count; i++) {
        if (!arrow && same_text(all.items[i], "->")) {
            arrow = true;
        } else if (arrow) {
            if (!is_plain_name(all.items[i], "_.")) /* it will be in the generated code's symbols */
                return failure("%s is no name: use letters, digits, `_` and `.`, a letter first",
                               all.items[i]);
            PUSH(arena, step.names, all.items[i]);
        } else {
            PUSH(arena, step.words, all.items[i]);
        }
    }
    if (all.count < 2 || step.words.count < kind->fewest || step.words.count > kind->most ||
        (arrow && (!strstr(kind->usage, "->") || step.names.count == 0)))
        return failure("expected `%s %s`", kind->verb, kind->usage);
    if (kind->apply != step_recur)
        TRY(slice_groups(schedule));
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
    const char *text = step->words.items[word];
    if (!parse_integer(text, number) || *number < lowest || *number > LONGEST_LOOP)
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
