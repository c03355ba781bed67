#include "base/text.h"
#include "lower/passes.h"
#include "schedule/intrinsics.h"

#include <inttypes.h>

static const Loop *marked_loop(const Schedule *schedule, const Var *var)
{
    for (int i = 0;; i++) {
        const Nest *nest = schedule->stages.items[i]->nest;
        if (nest && nest->levels.count > 0 && nest->levels.items[nest->levels.count - 1].var == var)
            return nest->levels.items[nest->levels.count - 1].loop;
    }
}

static Error choose_intrinsic(const Program *program, const Stmt *loop, const Stmt *update,
                              const char *name, int *chosen, const Value *loads[2])
{
    if (!(update->target->uses.traits & USES_LANE))
        return failure("%s needs a vectorised loop too", loop->stage);
    for (*chosen = 0; *chosen < DOT_COUNT && value_applies(update->value, OP_ADD); ++*chosen) {
        const Intrinsic *intrinsic = &intrinsics[*chosen];
        if ((name && !same_text(name, intrinsic->name)) || intrinsic->group != loop->var->extent ||
            !intrinsic_available(intrinsic, &program->schedule->task->target) ||
            !intrinsic_matches(intrinsic, update->value->operands[1], loads))
            continue;
        for (int i = 0; i < 2; i++) {
            int64_t stride = 0;
            if (!index_stride(loads[i]->indices[0], loop->var, &stride) || stride != 1)
                return failure("%s is not contiguous along %s; pack it", loads[i]->buffer->name,
                               loop->var->name);
        }
        return success();
    }
    return failure("no intrinsic of this target sums %" PRId64 " such products", loop->var->extent);
}

static const Stmt *tensorize(Ir *ir, const Stmt *stmt, const Facts *facts, void *context)
{
    Program *program = context;
    if (!stmt || stmt->kind != STMT_LOOP || stmt->loop != LOOP_DOT)
        return map_children(ir, stmt, facts, tensorize, context);
    const Value *whole = value_bool(ir, true);
    const Stmt *update = stmt->body;
    for (; update->kind == STMT_IF; update = update->body) {
        for (int64_t step = stmt->var->extent - 1; step >= 0; step--)
            whole = value_apply(ir, OP_BOTH, whole,
                                value_at_step(ir, update->condition, stmt->var, step));
    }
    const Loop *loop = marked_loop(program->schedule, stmt->var);
    int chosen = 0;
    const Value *loads[2] = {0};
    Error error = choose_intrinsic(program, stmt, update, loop->detail, &chosen, loads);
    if (error.failed) {
        program->failure = failure("%s: %s", loop->marked_by, error.message);
        return stmt;
    }
    program->mixes_signs |= chosen == DOT_NEON_FLIPPED_U8I8;
    Stmt dot = *update;
    dot.value = value_dot(ir, chosen, update->target, value_at_step(ir, loads[0], stmt->var, 0),
                          value_at_step(ir, loads[1], stmt->var, 0));
    Stmt plain = *stmt;
    plain.loop = LOOP_UNROLLED;
    return stmt_if(ir, whole, stmt_make(ir, dot), stmt_make(ir, plain));
}

Error tensorize_loops(Program *program)
{
    return map_program(program, tensorize, program);
}
