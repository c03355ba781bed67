/* Drafts, lists of loops, and knobs. The steps are in builder_steps.c. */
#include "sketch/builder.h"

#include "base/integer.h"
#include "base/text.h"
#include "schedule/step.h"

#include <inttypes.h>

static const char HEADING[] = "# sketch ";

const char *sketch_name(const Strings *source)
{
    bool headed = source->count > 0 && strncmp(source->items[0], HEADING, strlen(HEADING)) == 0;
    return headed ? source->items[0] + strlen(HEADING) : NULL;
}

Builder builder_start(Arena *arena, const Task *task)
{
    SketchDraft *draft = NEW(arena, SketchDraft);
    *draft = (SketchDraft){arena, task, {.label = "a sketch"}, .live = schedule_new(arena, task)};
    PUSH(arena, draft->template.source, HEADING);
    return (Builder){.draft = draft};
}

static Error apply_last_line(SketchDraft *draft)
{
    Template last = draft->template;
    last.lines.items += last.lines.count - 1;
    last.lines.count = 1;
    Strings steps;
    TRY(template_steps(draft->arena, &last, draft->point.items, &steps));
    return steps.count ? schedule_apply(draft->live, steps.items[0]) : success();
}

static void add_line(SketchDraft *draft, const char *line)
{
    if (draft->malformed.failed)
        return;
    draft->malformed = template_add_line(draft->arena, draft->task, &draft->template, line);
    if (draft->point.count < draft->template.knobs.count)
        PUSH(draft->arena, draft->point, 0);
    else if (!draft->malformed.failed && !draft->refusal.failed)
        draft->refusal = apply_last_line(draft);
}

Builder builder_fork(Builder builder)
{
    const SketchDraft *start = builder.draft;
    SketchDraft *draft = builder.draft = builder_start(start->arena, start->task).draft;
    for (int i = 1; i < start->template.source.count; i++) {
        add_line(draft, start->template.source.items[i]);
        if (draft->point.count > 0)
            builder_assume(builder, start->point.items[draft->point.count - 1]);
    }
    for (int section = 0; section < SECTION_COUNT; section++) /* no room, so copied as they grow */
        draft->deferred[section] =
            (Strings){start->deferred[section].items, start->deferred[section].count, 0};
    return builder;
}

Error builder_finish(Builder builder, const char *name, double weight, Sketches *sketches)
{
    SketchDraft *draft = builder.draft;
    draft->template.label = name;
    draft->template.source.items[0] = arena_format(draft->arena, "%s%s", HEADING, name);
    for (int section = 0; section < SECTION_COUNT; section++) {
        for (int i = 0; i < draft->deferred[section].count; i++)
            add_line(draft, draft->deferred[section].items[i]);
    }
    TRY(draft->malformed);
    PUSH(draft->arena, *sketches,
         (Sketch){name, &draft->template, weight,
                  draft->refusal.failed ? draft->refusal.message : NULL});
    return success();
}

void builder_write(Builder builder, const char *format, ...)
{
    SketchDraft *draft = builder.draft;
    Text line = {.arena = draft->arena};
    if (builder.condition)
        text_add(&line, "if %s: ", builder.condition);
    va_list arguments;
    va_start(arguments, format);
    text_add_list(&line, format, arguments);
    va_end(arguments);
    if (builder.section == SECTION_LOOPS)
        add_line(draft, text_string(&line));
    else
        PUSH(draft->arena, draft->deferred[builder.section], text_string(&line));
}

LoopRef axis_loop(const Stage *stage, int axis)
{
    return axis < 0 ? (LoopRef){0} : (LoopRef){stage, stage->axes[axis].var->name};
}

LoopList axis_loops(const Stage *stage, int first, int end)
{
    LoopList list = {0};
    for (int axis = first; axis < end; axis++)
        add_loop(&list, axis_loop(stage, axis));
    return list;
}

LoopRef loop_at(Builder builder, const Stage *stage, int position)
{
    return (LoopRef){stage, arena_format(builder.draft->arena, "@%d", position)};
}

void add_loop(LoopList *list, LoopRef loop)
{
    /* A full list has more than MAX_LOOPS, so its stage's steps are refused anyway. */
    if (loop.stage && list->count < COUNT(list->items))
        list->items[list->count++] = loop;
}

void add_parts(LoopList *levels, LoopList parts)
{
    for (int i = 0; i < parts.count; i++)
        add_loop(&levels[i], parts.items[i]);
}

LoopList join_loops(const LoopList *lists, int count)
{
    LoopList list = {0};
    for (int i = 0; i < count; i++) {
        for (int j = 0; j < lists[i].count; j++)
            add_loop(&list, lists[i].items[j]);
    }
    return list;
}

void add_number(Numbers *numbers, int64_t value, int64_t limit)
{
    value = larger(smaller(value, limit), 1);
    int at = 0;
    while (at < numbers->count && numbers->values[at] < value)
        at++;
    if (numbers->count == COUNT(numbers->values) ||
        (at < numbers->count && numbers->values[at] == value))
        return;
    for (int i = numbers->count++; i > at; i--)
        numbers->values[i] = numbers->values[i - 1];
    numbers->values[at] = value;
}

Numbers doublings(int64_t first, int64_t last, int64_t limit)
{
    Numbers numbers = {0};
    for (int64_t value = first; value <= last; value *= 2)
        add_number(&numbers, value, limit);
    return numbers;
}

void add_keyword(Arena *arena, KnobChoices *choices, const char *keyword)
{
    if (!is_among(keyword, choices))
        PUSH(arena, *choices, keyword);
}

void add_tuple(Arena *arena, KnobChoices *choices, const int64_t *numbers, int count)
{
    Text words = {.arena = arena};
    for (int i = 0; i < count; i++)
        text_add(&words, "%s%" PRId64, i ? " " : "", numbers[i]);
    add_keyword(arena, choices, text_string(&words));
}

static KnobRef declare(Builder builder, const Stage *stage, const char *role, const char *space)
{
    Arena *arena = builder.draft->arena;
    KnobRef knob = {arena_format(arena, "%s/%s", stage ? stage->name : "task", role)};
    /* Some roles are the names of tensors or loops, which may be those of other roles. */
    const Template *template = &builder.draft->template;
    for (int i = 0; i < template->knobs.count; i++) {
        if (same_text(template->knobs.items[i].name, knob.name))
            knob.name = arena_format(arena, "%s.%d", knob.name, template->knobs.count);
    }
    add_line(builder.draft, arena_format(arena, "knob %s = %s", knob.name, space));
    return knob;
}

KnobRef sketch_knob(Builder builder, const Stage *stage, const char *role, KnobChoices choices)
{
    Text space = {.arena = builder.draft->arena};
    text_add(&space, "choice(");
    for (int i = 0; i < choices.count; i++)
        text_add(&space, "%s%s", i ? ", " : "", choices.items[i]);
    text_add(&space, ")");
    return declare(builder, stage, role, text_string(&space));
}

KnobRef sketch_number_knob(Builder builder, const Stage *stage, const char *role, Numbers numbers)
{
    KnobChoices choices = {0};
    for (int i = 0; i < numbers.count; i++)
        add_tuple(builder.draft->arena, &choices, &numbers.values[i], 1);
    return sketch_knob(builder, stage, role, choices);
}

KnobRef sketch_factors_knob(Builder builder, const Stage *stage, const char *role, int64_t extent,
                            int parts, int innermost)
{
    return declare(builder, stage, role,
                   arena_format(builder.draft->arena, "factors(%" PRId64 ", %d, %d)", extent, parts,
                                innermost));
}

void builder_assume(Builder builder, int64_t choice)
{
    if (!builder.draft->malformed.failed)
        builder.draft->point.items[builder.draft->point.count - 1] = choice;
}

void add_loop_choice(Arena *arena, KnobChoices *choices, const char *keyword, LoopList loops)
{
    Text words = {.arena = arena};
    text_add(&words, "%s", keyword ? keyword : "");
    for (int i = 0; i < loops.count; i++)
        text_add(&words, "%s%s", words.length ? " " : "", loops.items[i].name);
    add_keyword(arena, choices, text_string(&words));
}

KnobRef knob_part(Builder builder, KnobRef knob, int part)
{
    return (KnobRef){arena_format(builder.draft->arena, "%s[%d]", knob.name, part)};
}

static Builder add_clause(Builder builder, KnobRef knob, const char *test, const char *value)
{
    builder.condition = arena_format(builder.draft->arena, "%s%s%s %s %s",
                                     builder.condition ? builder.condition : "",
                                     builder.condition ? " and " : "", knob.name, test, value);
    return builder;
}

Builder when(Builder builder, KnobRef knob, const char *value)
{
    return add_clause(builder, knob, "==", value);
}

Builder unless(Builder builder, KnobRef knob, const char *value)
{
    return add_clause(builder, knob, "!=", value);
}
