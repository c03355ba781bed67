#include "lower/passes.h"

typedef struct {
    Program *program;
    Buffer *verdict;
    Stmts checks; /* what `create` must do for the code seen so far */
} Slicer;

static void note_varying_load(const Value *value, void *varies)
{
    *(bool *)varies |= value->kind == VALUE_LOAD && value->buffer->storage != STORAGE_CONSTANT;
}

static bool is_known_in_create(const Slicer *slicer, const Value *value)
{
    bool varies = uses_givens(slicer->program->schedule, value);
    visit_value(value, note_varying_load, &varies);
    return !varies;
}

static void add_check(Slicer *slicer, const Stmt *check)
{
    if (check)
        PUSH(slicer->program->ir->arena, slicer->checks, check);
}

static Slicer begin_part(const Slicer *slicer)
{
    return (Slicer){slicer->program, .verdict = slicer->verdict};
}

static const Stmt *checks_of(const Slicer *part)
{
    return stmt_block(part->program->ir, part->checks.items, part->checks.count);
}

/* The checks within the operand stay, so that `create` reads nothing out of bounds. */
static const Stmt *record_verdict(const Slicer *slicer, const Value *check)
{
    Ir *ir = slicer->program->ir;
    const Value *index = check->operands[0];
    const Value *outside =
        value_apply(ir, OP_EITHER, value_apply(ir, OP_LT, index, value_integer(ir, TYPE_I64, 0)),
                    value_apply(ir, OP_GE, index, value_index(ir, check->indices[0])));
    const Index *start = index_constant(ir, 0);
    const Stmt *store =
        stmt_store(ir, slicer->verdict->name, value_load(ir, slicer->verdict, &start, 1),
                   value_integer(ir, slicer->verdict->type, 1));
    return stmt_if(ir, outside, store, NULL);
}

static const Value *slice_value(Slicer *slicer, const Value *value);

/* For a value that is evaluated only where `condition` holds. */
static const Value *slice_side(Slicer *slicer, const Value *condition, const Value *side)
{
    if (!is_known_in_create(slicer, condition))
        return side;
    Slicer part = begin_part(slicer);
    side = slice_value(&part, side);
    add_check(slicer, stmt_if(slicer->program->ir, condition, checks_of(&part), NULL));
    return side;
}

static const Value *replace_check(const Rewrite *rewrite, const Value *value)
{
    Slicer *slicer = rewrite->context;
    Ir *ir = rewrite->ir;
    const Value *first = value->operands[0];
    if (!(value->uses.traits & USES_CHECK))
        return value;
    if (value->kind == VALUE_CHECK && is_known_in_create(slicer, value)) {
        add_check(slicer, record_verdict(slicer, value));
        return rewrite_value(rewrite, first);
    }
    bool both = value_applies(value, OP_BOTH);
    if (value->kind != VALUE_SELECT && !both && !value_applies(value, OP_EITHER))
        return NULL;
    const Value *denied = value_apply(ir, OP_NOT, first, NULL);
    const Value *test = rewrite_value(rewrite, first);
    if (value->kind != VALUE_SELECT)
        return value_apply(ir, value->op, test,
                           slice_side(slicer, both ? first : denied, value->operands[1]));
    const Value *chosen = slice_side(slicer, first, value->operands[1]);
    return value_select(ir, test, chosen, slice_side(slicer, denied, value->operands[2]));
}

static const Value *slice_value(Slicer *slicer, const Value *value)
{
    return rewrite_value(
        &(Rewrite){.ir = slicer->program->ir, .replace = replace_check, .context = slicer}, value);
}

typedef struct {
    const Var *var;
    bool needed;
} Need;

/* A step makes no check that the first did not, if the counter only ever turns guards off. */
static void note_need(const Stmt *stmt, void *context)
{
    Need *need = context;
    if (stmt->kind == STMT_LOOP)
        need->needed |= index_uses(stmt->start, need->var) || index_uses(stmt->end, need->var);
    if (stmt->kind != STMT_IF || !value_uses(stmt->condition, need->var))
        return;
    const Value *test = stmt->condition;
    int64_t stride = 0;
    need->needed |= stmt->otherwise || test->kind != VALUE_TEST ||
                    !range_is_overflow_safe(test->indices[0]->range) ||
                    !index_stride(test->indices[0], need->var, &stride) || stride > 0;
}

/* `checks` at each step of `loop`, one after another. */
static const Stmt *repeat_checks(Ir *ir, const Stmt *loop, const Stmt *checks)
{
    Need need = {loop->var, loop->start->range.high >= loop->end->range.low};
    visit_stmt(checks, note_need, &need);
    if (!need.needed)
        return stmt_substitute(ir, checks, loop->var, loop->start);
    const Var *var = ir_variable(ir, loop->var->name, loop->var->extent, loop->var->depth);
    return stmt_make(ir, (Stmt){STMT_LOOP,
                                .body = stmt_substitute(ir, checks, loop->var, index_var(ir, var)),
                                .loop = LOOP_SERIAL, .reduces = loop->reduces, .var = var,
                                .start = loop->start, .end = loop->end, .stage = loop->stage});
}

/* Guards keep their checks, whose ranges may be what lets a loop end in time. */
static const Stmt *slice(Ir *ir, const Stmt *stmt, const Facts *facts, void *context)
{
    Slicer *slicer = context;
    if (!stmt)
        return NULL;
    Stmt draft = *stmt;
    Slicer body = begin_part(slicer);
    if (stmt->kind == STMT_STORE) {
        draft.target = slice_value(slicer, stmt->target);
        draft.value = slice_value(slicer, stmt->value);
    } else if (stmt->kind == STMT_IF) {
        if (!is_known_in_create(slicer, stmt->condition))
            return stmt;
        Slicer otherwise = begin_part(slicer);
        draft.body = slice(ir, stmt->body, NULL, &body);
        draft.otherwise = slice(ir, stmt->otherwise, NULL, &otherwise);
        add_check(slicer, stmt_if(ir, stmt->condition, checks_of(&body), checks_of(&otherwise)));
    } else if (stmt->kind == STMT_LOOP) {
        if (!is_known_in_create(slicer, value_index(ir, stmt->start)) ||
            !is_known_in_create(slicer, value_index(ir, stmt->end)))
            return stmt;
        draft.body = slice(ir, stmt->body, NULL, &body);
        if (body.checks.count > 0)
            add_check(slicer, repeat_checks(ir, stmt, checks_of(&body)));
    } else {
        return map_children(ir, stmt, facts, slice, slicer);
    }
    return stmt_make(ir, draft);
}

Error check_constants_once(Program *program)
{
    Ir *ir = program->ir;
    Slicer slicer = {program, .verdict = new_buffer(ir, "bad_index", TYPE_U8, STORAGE_CONSTANT, 1)};
    program->drive = slice(ir, program->drive, NULL, &slicer);
    program->prepare = stmt_pair(ir, program->prepare, checks_of(&slicer));
    program->verdict = slicer.verdict;
    return success();
}
