/* Reads a task, and writes built records for `kiln run` to check. The first is right. Each of the
 * others has one planted fault, which its `fault` names: a constant for an output, an index shifted
 * by one, or a term dropped. */
#include "artifact/link.h"
#include "base/file.h"
#include "base/text.h"
#include "lower/lower.h"
#include "record/record.h"
#include "store/store.h"
#include "task/task.h"

#include <stdio.h>

typedef struct {
    Arena arena;
    json_t *record;
    Task task; /* its tree is changed in place, and then put back */
} Planter;

static Error write_built(Planter *planter, const char *description)
{
    Arena *arena = &planter->arena;
    Program *program = NULL;
    Code object;
    const char *path = NULL;
    TRY(lower_steps(arena, &planter->task, &(Strings){0}, &program));
    TRY(compile_program(arena, &planter->task, program, "kernel", CODE_CANDIDATE, &object));
    Id id = id_of_bytes(object.bytes, object.length);
    TRY(store_path(arena, id, ".so", &path));
    TRY(link_shared(arena, object, NULL, path));
    record_set_steps(planter->record, &(Strings){0});
    json_object_set_new(planter->record, "artifact", json_pack("{ss}", "id", id.hex));
    json_object_set_new(planter->record, "fault", json_string(description));
    return record_write(planter->record);
}

static Error plant(Planter *planter, Expr **place, Expr *faulty, const char *description)
{
    Expr *right = *place;
    *place = faulty;
    Error error = write_built(planter, description);
    *place = right;
    return error;
}

static Expr *literal(Arena *arena, Type type, int value)
{
    Expr expr = {type_info[type].is_float ? EXPR_FLOAT : EXPR_INTEGER, type, .integer = value,
                 .real = value};
    return arena_copy(arena, &expr, sizeof expr);
}

/* max(index - 1, 0), which stays in bounds. */
static Expr *one_less(Arena *arena, Expr *index)
{
    for (int step = 0; step < 2; step++) {
        Expr *operands[] = {index, literal(arena, TYPE_I64, 1 - step)};
        Expr expr = {EXPR_APPLY, TYPE_I64, step ? OP_MAX : OP_SUB, .count = 2,
                     .operands = (Expr **)arena_copy(arena, (void *)operands, sizeof operands)};
        index = arena_copy(arena, &expr, sizeof expr);
    }
    return index;
}

static Error plant_within(Planter *planter, const Tensor *tensor, Expr **place)
{
    Arena *arena = &planter->arena;
    Expr *expr = *place;
    const char *where = arena_format(arena, "%s: at %d:%d,", tensor->name, expr->position.line,
                                     expr->position.column);
    if (expr->kind == EXPR_READ) {
        const Tensor *source = &planter->task.workload->tensors.items[expr->index];
        for (int d = 0; d < expr->count; d++) {
            const Expr *index = expr->operands[d];
            if (source->axes[d].bound > 1 && (index->kind != EXPR_INTEGER || index->integer > 0))
                TRY(plant(
                    planter, &expr->operands[d], one_less(arena, expr->operands[d]),
                    arena_format(arena, "%s index %d of %s shifted", where, d + 1, source->name)));
        }
        return success();
    }
    bool adds = expr->kind == EXPR_APPLY && (expr->op == OP_ADD || expr->op == OP_SUB);
    if (adds)
        TRY(plant(planter, place, expr->operands[0],
                  arena_format(arena, "%s term dropped", where)));
    /* A condition stays, since it may be what keeps a read in bounds. */
    for (int i = expr->kind == EXPR_SELECT; i < expr->count; i++)
        TRY(plant_within(planter, tensor, &expr->operands[i]));
    return success();
}

static Error plant_in(Planter *planter, Tensor *tensor)
{
    Arena *arena = &planter->arena;
    for (int value = 0; value < 2 && tensor->role == ROLE_OUTPUT; value++) {
        Tensor right = *tensor;
        tensor->reducer = REDUCE_NONE;
        tensor->reduce_rank = 0;
        TRY(plant(planter, &tensor->body, literal(arena, tensor->type, value),
                  arena_format(arena, "%s: constant %d", tensor->name, value)));
        *tensor = right;
    }
    for (int axis = 0; axis < tensor->rank + tensor->reduce_rank; axis++) {
        if (tensor->axes[axis].bound == 0)
            return success();
    }
    for (Axis *axis = tensor->axes + tensor->rank;
         axis < tensor->axes + tensor->rank + tensor->reduce_rank; axis++)
        TRY(plant(planter, &axis->extent, one_less(arena, axis->extent),
                  arena_format(arena, "%s: last %s dropped", tensor->name, axis->name)));
    return plant_within(planter, tensor, &tensor->body);
}

static Error plant_all(Planter *planter)
{
    TRY(task_from_json(&planter->arena, json_object_get(planter->record, "task"), &planter->task));
    TRY(write_built(planter, "none"));
    const Workload *workload = planter->task.workload;
    for (Tensor *tensor = workload->tensors.items;
         tensor < workload->tensors.items + workload->tensors.count; tensor++) {
        if (tensor->body && tensor_elements(workload, tensor, NULL) > 0)
            TRY(plant_in(planter, tensor));
    }
    return success();
}

int main(void)
{
    Planter planter = {.record = json_loadf(stdin, 0, NULL)};
    Error error = planter.record ? plant_all(&planter) : failure("expected one task on stdin");
    if (error.failed)
        (void)fprintf(stderr, "plant_faults: %s\n", error.message);
    arena_free(&planter.arena);
    json_decref(planter.record);
    return error.failed;
}
