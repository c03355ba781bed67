#include "schedule/schedule.h"

#include "base/text.h"
#include "schedule/recur.h"

#include <errno.h>
#include <stdlib.h>

/* Far more than compiles in good time, and little enough to walk quickly. */
enum { LARGEST_BODY = 20000 };

bool parse_integer(const char *word, int64_t *number)
{
    char *end = NULL;
    errno = 0;
    *number = strtoll(word, &end, 10);
    return !errno && end != word && !*end && llabs(*number / 2) <= LONGEST_LOOP / 2;
}

Error find_stage(const Schedule *schedule, const char *name, Stage **stage)
{
    Text known = {.arena = schedule->ir->arena};
    for (int i = 0; i < schedule->stages.count; i++) {
        *stage = schedule->stages.items[i];
        if (same_text((*stage)->name, name))
            return success();
    }
    for (int i = 0; i < schedule->stages.count; i++)
        text_add(&known, " %s", schedule->stages.items[i]->name);
    return failure("unknown stage %s; there are:%s", name, text_string(&known));
}

Error find_loop(const Schedule *schedule, const Stage *stage, const char *name, int *position)
{
    int64_t number = 0;
    if (name[0] == '@' && parse_integer(name + 1, &number) && number >= -stage->loops.count &&
        number < stage->loops.count) {
        *position = (int)(number < 0 ? number + stage->loops.count : number);
        return success();
    }
    for (*position = 0; *position < stage->loops.count; ++*position) {
        if (same_text(stage->loops.items[*position]->name, name))
            return success();
    }
    Text known = {.arena = schedule->ir->arena};
    for (int i = 0; i < stage->loops.count; i++)
        text_add(&known, " %s", stage->loops.items[i]->name);
    return failure("unknown loop %s; %s has:%s", name, stage->name,
                   known.length ? known.data : " none");
}

Error add_stage(Schedule *schedule, const char *name, Type type, int position, Stage **stage)
{
    for (int i = 0; i < schedule->stages.count; i++) {
        if (same_text(schedule->stages.items[i]->name, name))
            return failure("there is already a stage %s", name);
    }
    if (schedule->stages.count == MAX_STAGES)
        return failure("a schedule has at most %d stages", MAX_STAGES);
    Arena *arena = schedule->ir->arena;
    Stage *added = *stage = NEW(arena, Stage);
    added->name = name;
    added->role = ROLE_LET;
    added->buffer = NEW(arena, Buffer);
    *added->buffer = (Buffer){name, type, STORAGE_WORKER, .tensor = -1, .stage = added};
    PUSH(arena, schedule->stages, added);
    for (int i = schedule->stages.count - 1; i > position; i--)
        schedule->stages.items[i] = schedule->stages.items[i - 1];
    schedule->stages.items[position] = added;
    return success();
}

const Index *add_axis(Schedule *schedule, Stage *stage, const Var *var, const Index *extent,
                      bool reduces)
{
    Loop *loop = NEW(schedule->ir->arena, Loop);
    *loop = (Loop){.name = var->name, .reduces = reduces, .axes = 1U << stage->axis_count};
    stage->axes[stage->axis_count++] = (StageAxis){var, extent, loop};
    stage->rank += !reduces;
    PUSH(schedule->ir->arena, stage->loops, loop);
    return index_var(schedule->ir, var);
}

const Index *add_fixed_axis(Schedule *schedule, Stage *stage, const Var *var, bool reduces)
{
    return add_axis(schedule, stage, var, index_constant(schedule->ir, var->extent), reduces);
}

bool axis_is_data_dependent(const Stage *stage, int axis)
{
    const Index *extent = stage->axes[axis].extent;
    for (int i = stage->rank; i < axis; i++) {
        if (index_uses(extent, stage->axes[i].var) && axis_is_data_dependent(stage, i))
            return true;
    }
    return touches_memory(extent->uses);
}

bool loop_is_data_dependent(const Stage *stage, const Loop *loop)
{
    for (int i = stage->rank; i < stage->axis_count; i++) {
        if ((loop->axes & (1U << i)) && axis_is_data_dependent(stage, i))
            return true;
    }
    return false;
}

bool uses_givens(const Schedule *schedule, const Value *value)
{
    bool uses = false;
    for (int i = 0; i < schedule->givens.count && !uses; i++)
        uses = value_uses(value, schedule->givens.items[i]);
    return uses;
}

const Stage *stage_root(const Stage *stage)
{
    return stage->host ? stage_root(stage->host) : stage;
}

bool loop_has_attached(const Schedule *schedule, const Loop *loop)
{
    for (int i = 0; i < schedule->stages.count; i++) {
        if (schedule->stages.items[i]->at == loop)
            return true;
    }
    return false;
}

bool stage_has_mark(const Stage *stage, Mark mark)
{
    for (int i = 0; i < stage->loops.count; i++) {
        if (stage->loops.items[i]->mark == mark)
            return true;
    }
    return false;
}

bool stage_reduces_in_place(const Stage *stage)
{
    return stage->rate || stage_has_mark(stage, MARK_SCATTER);
}

bool schedule_is_for_gpu(const Schedule *schedule)
{
    return target_is_gpu(&schedule->task->target);
}

bool loop_is_threaded(const Loop *loop)
{
    return loop->mark == MARK_BIND && loop->thread >= THREAD_X && loop->thread <= THREAD_Z;
}

bool stage_is_shared(const Stage *stage)
{
    bool divided = false;
    for (int i = 0; i < stage->loops.count; i++)
        divided |= loop_is_threaded(stage->loops.items[i]) && !stage->loops.items[i]->reduces;
    return stage->place == PLACE_AT && (stage->memory ? stage->memory == MEMORY_SHARED : divided);
}

const Value *stage_element(Ir *ir, const Stage *stage, Buffer *buffer)
{
    const Index *indices[MAX_AXES] = {0};
    for (int i = 0; i < stage->rank; i++)
        indices[i] = index_var(ir, stage->axes[i].var);
    return value_load(ir, buffer, indices, stage->rank);
}

Values stage_loads(Arena *arena, const Stage *stage, const Value *body)
{
    Values loads = {0};
    for (int i = stage->rank; i < stage->axis_count; i++)
        collect_index_loads(arena, stage->axes[i].extent, &loads);
    if (body)
        collect_loads(arena, body, &loads);
    for (int i = 0; body && i < stage->companions.count; i++) {
        const Stage *companion = stage->companions.items[i];
        collect_loads(arena, body == stage->expanded ? companion->expanded : companion->body,
                      &loads);
    }
    return loads;
}

bool stage_reads(Arena *arena, const Stage *reader, const Value *body, const Stage *source)
{
    Values loads = stage_loads(arena, reader, body);
    return find_load(&loads, source->buffer);
}

bool depends_on(const Schedule *schedule, const Stage *consumer, const Stage *source)
{
    int last = stage_position(schedule, consumer);
    int first = stage_position(schedule, source);
    bool needed[MAX_STAGES] = {0};
    needed[last] = true;
    for (int i = last; i > first; i--) {
        const Stage *stage = schedule->stages.items[i];
        Values loads =
            needed[i] ? stage_loads(schedule->ir->arena, stage, stage->body) : (Values){0};
        for (int j = 0; j < loads.count; j++)
            needed[stage_position(schedule, loads.items[j]->buffer->stage)] = true;
    }
    return first < last && needed[first];
}

/* A stray index must fail the call even if the inlined body makes no use of it. */
static const Value *after_evaluating(Ir *ir, const Index *index, const Index *extent,
                                     const Value *body)
{
    const Value *checked = value_check(ir, value_index(ir, index), extent);
    const Value *always = value_apply(ir, OP_GE, checked, value_integer(ir, TYPE_I64, 0));
    return value_select(ir, always, body, reducer_identity(ir, OP_ADD, body->type));
}

const Value *stage_body_at(Ir *ir, const Stage *stage, const Value *body,
                           const Index *const *indices, int count)
{
    Binding bindings[MAX_AXES];
    for (int i = 0; i < count; i++)
        bindings[i] = (Binding){stage->axes[i].var, indices[i]};
    return rewrite_value(&(Rewrite){.ir = ir, .bindings = bindings, .binding_count = count}, body);
}

static const Value *expand_load(const Rewrite *rewrite, const Value *value)
{
    if (value->kind != VALUE_LOAD || value->buffer->stage->place != PLACE_INLINE)
        return NULL;
    const Stage *source = value->buffer->stage;
    const Index *const *indices = rewrite_load(rewrite, value, value->buffer)->indices;
    const Value *body = stage_body_at(rewrite->ir, source, source->expanded, indices, source->rank);
    for (int i = 0; i < source->rank; i++) {
        if (indices[i]->uses.traits & USES_CHECK)
            body = after_evaluating(rewrite->ir, indices[i], source->axes[i].extent, body);
    }
    return body;
}

const Value *expand_value(Ir *ir, const Value *value)
{
    return rewrite_value(&(Rewrite){.ir = ir, .replace = expand_load}, value);
}

Error expand_bodies(Schedule *schedule)
{
    TRY(slice_groups(schedule));
    for (int i = 0; i < schedule->stages.count; i++) {
        Stage *stage = schedule->stages.items[i];
        if (!stage->body)
            continue;
        stage->expanded = expand_value(schedule->ir, stage->body);
        if (stage->expanded->size > LARGEST_BODY && stage->expanded != stage->body)
            return failure("inlining gives %s a body of more than %d operations", stage->name,
                           LARGEST_BODY);
    }
    return success();
}
