/* The step that computes and stores a stage's integers in narrower types. */
#include "schedule/bounds.h"
#include "schedule/intrinsics.h"
#include "schedule/narrow.h"
#include "schedule/step.h"

#include <inttypes.h>

/* The bytes of an operand, summed over the operations. */
static int64_t operation_bytes(const Value *value)
{
    bool counts = value->kind == VALUE_APPLY || value->kind == VALUE_SELECT;
    Type type = counts ? value->operands[value->operand_count - 1]->type : TYPE_BOOL;
    int64_t bytes = type == TYPE_BOOL ? 0 : type_info[type].bytes;
    for (int i = 0; i < value->operand_count; i++)
        bytes += operation_bytes(value->operands[i]);
    return bytes;
}

/* The stage's body and the type of its storage after the step. Needs expand_bodies. */
static Error narrow(Ir *ir, Stage *stage, const Value **body, Type *stored)
{
    Type own = *stored = stage->buffer->type;
    TRY(check_unordered(stage));
    if (stage->over || finds_index(stage->reducer))
        return failure("%s %s", stage->name, stage->over ? "lies over an input" : "gives an index");
    if (type_is_float(own)) {
        *body = value_narrowed(ir, stage->expanded);
    } else {
        *stored = stage->role == ROLE_LET ? narrowest_type(stage_range(stage), 1, own) : own;
        *body = value_in_type(ir, stage->expanded, *stored);
    }
    if (*stored != own || operation_bytes(*body) < operation_bytes(stage->expanded))
        return success();
    if (type_is_float(own))
        return failure("%s has no integer arithmetic that is sure to fit a narrower type",
                       stage->name);
    Range range = stage_range(stage);
    return failure("%s may be anything from %" PRId64 " to %" PRId64
                   ", and none of its arithmetic is sure to fit a narrower type",
                   stage->name, range.low, range.high);
}

/* A cast of a load takes the narrow element as it is, without widening it first. */
static const Value *cast_load(const Rewrite *rewrite, const Value *value)
{
    const Value *load = value->kind == VALUE_CAST ? value->operands[0] : value;
    if (load->kind != VALUE_LOAD || load->buffer != rewrite->context)
        return NULL;
    return value_cast(rewrite->ir, value->type, rewrite_load(rewrite, load, load->buffer));
}

static void store_as(Schedule *schedule, Stage *stage, Type type)
{
    stage->buffer->type = type;
    const Rewrite rewrite = {.ir = schedule->ir, .replace = cast_load, .context = stage->buffer};
    for (int i = stage_position(schedule, stage) + 1; i < schedule->stages.count; i++) {
        Stage *reader = schedule->stages.items[i];
        if (reader->body)
            reader->body = rewrite_value(&rewrite, reader->body);
        for (int axis = reader->rank; axis < reader->axis_count; axis++)
            reader->axes[axis].extent = rewrite_index(&rewrite, reader->axes[axis].extent);
    }
}

Error step_narrow(Step *step)
{
    const Value *body = NULL;
    Type stored = TYPE_I32;
    TRY(expand_bodies(step->schedule));
    TRY(narrow(step->schedule->ir, step->stage, &body, &stored));
    step->stage->body = body;
    if (stored != step->stage->buffer->type)
        store_as(step->schedule, step->stage, stored);
    return expand_bodies(step->schedule);
}

/* Whether a dot product could take it, perhaps from copies of its factors. */
static bool multiplies_narrow_integers(const Value *term)
{
    return value_applies(term, OP_MUL) && term->type == TYPE_I32 &&
           (term->operands[0]->uses.traits & term->operands[1]->uses.traits & USES_MEMORY) &&
           type_holds(TYPE_I16, value_range(term->operands[0])) &&
           type_holds(TYPE_I16, value_range(term->operands[1]));
}

bool narrowing_helps(Schedule *schedule, const Stage *stage)
{
    if (!stage->body || stage->place == PLACE_INLINE || expand_bodies(schedule).failed)
        return false;
    if (stage->reducer == REDUCE_SUM &&
        multiplies_narrow_integers(term_addends(schedule->ir, stage->expanded).items[0].product))
        return false;
    Stage after = *stage;
    const Value *body = NULL;
    Type stored = TYPE_I32;
    if (narrow(schedule->ir, &after, &body, &stored).failed)
        return false;
    after.expanded = body;
    return stored != stage->buffer->type ||
           stage_lanes(schedule, &after) > stage_lanes(schedule, stage);
}
