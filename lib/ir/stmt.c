#include "ir/stmt.h"

#include "base/integer.h"

static const int64_t LARGEST_SIZE = INT64_C(1) << 30;

static void include(Stmt *stmt, const Stmt *inner)
{
    if (!inner)
        return;
    stmt->size = smaller(stmt->size + inner->size, LARGEST_SIZE);
    stmt->has_loop |= inner->has_loop;
    stmt->has_parallel |= inner->has_parallel;
    stmt->has_together |= inner->has_together;
}

static bool never_runs(const Stmt *loop)
{
    return loop->start->range.low >= loop->end->range.high;
}

const Stmt *stmt_make(Ir *ir, Stmt draft)
{
    if (draft.kind == STMT_IF && draft.condition->kind == VALUE_INTEGER)
        return draft.condition->integer ? draft.body : draft.otherwise;
    if (draft.kind != STMT_BLOCK && draft.kind != STMT_STORE && !draft.body && !draft.otherwise)
        return NULL;
    if (draft.kind == STMT_LOOP && never_runs(&draft))
        return NULL;
    if (draft.kind == STMT_IF && !draft.body)
        return stmt_if(ir, value_apply(ir, OP_NOT, draft.condition, NULL), draft.otherwise, NULL);

    draft.size = draft.kind == STMT_STORE ? draft.value->size : 0;
    draft.has_loop = draft.has_parallel = false;
    draft.has_together = draft.kind == STMT_TOGETHER;
    include(&draft, draft.body);
    include(&draft, draft.otherwise);
    for (int i = 0; i < draft.child_count; i++)
        include(&draft, draft.children[i]);
    if (draft.kind == STMT_LOOP) {
        draft.has_loop |= draft.loop == LOOP_SERIAL || draft.loop == LOOP_PARALLEL;
        draft.has_parallel |= draft.loop == LOOP_PARALLEL;
        if (draft.loop == LOOP_UNROLLED)
            draft.size =
                smaller(draft.size * smaller(draft.var->extent, LARGEST_SIZE), LARGEST_SIZE);
    }
    return arena_copy(ir->arena, &draft, sizeof draft);
}

const Stmt *stmt_block(Ir *ir, const Stmt *const *children, int count)
{
    const Stmt **kept = NEW_ARRAY(ir->arena, const Stmt *, count + 1);
    int kept_count = 0;
    for (int i = 0; i < count; i++) {
        if (children[i])
            kept[kept_count++] = children[i];
    }
    if (kept_count <= 1)
        return kept[0];
    return stmt_make(ir, (Stmt){STMT_BLOCK, .children = kept, .child_count = kept_count});
}

const Stmt *stmt_pair(Ir *ir, const Stmt *first, const Stmt *second)
{
    return stmt_block(ir, (const Stmt *[]){first, second}, 2);
}

const Stmt *stmt_if(Ir *ir, const Value *condition, const Stmt *body, const Stmt *otherwise)
{
    return stmt_make(ir,
                     (Stmt){STMT_IF, .condition = condition, .body = body, .otherwise = otherwise});
}

const Stmt *stmt_under_guards(Ir *ir, const Values *guards, const Stmt *body)
{
    for (int i = guards->count - 1; i >= 0; i--)
        body = stmt_if(ir, guards->items[i], body, NULL);
    return body;
}

const Stmt *stmt_allocate(Ir *ir, Buffer *buffer, const Stmt *body)
{
    return stmt_make(ir, (Stmt){STMT_ALLOCATE, .buffer = buffer, .body = body});
}

const Stmt *stmt_allocate_all(Ir *ir, const Buffers *buffers, const Stmt *body)
{
    for (int i = 0; i < buffers->count; i++)
        body = stmt_allocate(ir, buffers->items[i], body);
    return body;
}

const Stmt *stmt_store(Ir *ir, const char *stage, const Value *target, const Value *value)
{
    return stmt_make(ir, (Stmt){STMT_STORE, .target = target, .value = value, .stage = stage});
}

const Stmt *stmt_loop(Ir *ir, LoopKind kind, const Var *var, const Stmt *body)
{
    if (var->extent == 1)
        return body;
    return stmt_make(ir, (Stmt){STMT_LOOP, .body = body, .loop = kind, .var = var,
                                .start = index_constant(ir, 0),
                                .end = index_constant(ir, var->extent)});
}

const Stmt *stmt_barrier(Ir *ir)
{
    return arena_copy(ir->arena, &(Stmt){STMT_BARRIER, .has_together = true}, sizeof(Stmt));
}

const Stmt *stmt_together(Ir *ir, Together together, const Stmt *body)
{
    return stmt_make(ir, (Stmt){STMT_TOGETHER, .body = body, .together = together});
}

const Stmt *stmt_substitute(Ir *ir, const Stmt *stmt, const Var *var, const Index *index)
{
    const Binding binding = {var, index};
    return rewrite_stmt(&(Rewrite){.ir = ir, .bindings = &binding, .binding_count = 1}, stmt);
}

/* var >= min(a, b) says nothing useful, but var >= max(a, b) is two facts. */
static const Facts *assume_limit(Ir *ir, const Facts *facts, const Index *counter,
                                 const Index *limit, TermKind joined)
{
    const Term *term = index_only_term(limit, joined);
    if (term)
        return assume_limit(ir, assume_limit(ir, facts, counter, term->left, joined), counter,
                            term->right, joined);
    const Index *gap = index_subtract(ir, counter, limit);
    return facts_assume(ir, facts,
                        value_test(ir, joined == TERM_MAX ? gap : index_affine(ir, gap, -1, -1)));
}

const Facts *facts_in_loop(Ir *ir, const Facts *facts, const Stmt *loop)
{
    const Index *counter = index_var(ir, loop->var);
    if (loop->start->range.high > 0)
        facts = assume_limit(ir, facts, counter, loop->start, TERM_MAX);
    if (loop->end->range.low < loop->var->extent)
        facts = assume_limit(ir, facts, counter, loop->end, TERM_MIN);
    return facts;
}

const Stmt *map_children(Ir *ir, const Stmt *stmt, const Facts *facts, StmtMap *map, void *context)
{
    if (!stmt || stmt->kind == STMT_STORE)
        return stmt;
    if (stmt->kind == STMT_BARRIER) /* `stmt` may be the caller's draft */
        return stmt_barrier(ir);
    if (stmt->kind == STMT_BLOCK) {
        const Stmt **children = NEW_ARRAY(ir->arena, const Stmt *, stmt->child_count);
        for (int i = 0; i < stmt->child_count; i++)
            children[i] = map(ir, stmt->children[i], facts, context);
        return stmt_block(ir, children, stmt->child_count);
    }
    Stmt draft = *stmt;
    const Facts *inside = facts;
    if (stmt->kind == STMT_IF)
        inside = facts_assume(ir, facts, stmt->condition);
    else if (stmt->kind == STMT_LOOP)
        inside = facts_in_loop(ir, facts, stmt);
    bool dead_body = stmt->kind == STMT_IF && value_is_false(stmt->condition);
    draft.body = dead_body ? NULL : map(ir, stmt->body, inside, context);
    if (stmt->otherwise && !value_is_true(stmt->condition))
        draft.otherwise = map(ir, stmt->otherwise, facts_deny(ir, facts, stmt->condition), context);
    return stmt_make(ir, draft);
}

static bool has_wait(const Stmt *stmt)
{
    return stmt->has_parallel || stmt->has_together;
}

const Stmt *map_runs(Ir *ir, const Stmt *block, StmtMap *map, void *context)
{
    const Stmt *const *children = block->children;
    Stmts runs = {0};
    for (int first = 0, end = 1; first < block->child_count; first = end++) {
        while (!has_wait(children[first]) && end < block->child_count && !has_wait(children[end]))
            end++;
        PUSH(ir->arena, runs,
             map(ir, stmt_block(ir, children + first, end - first), NULL, context));
    }
    return stmt_block(ir, runs.items, runs.count);
}

static const Stmt *rewrite_one(Ir *ir, const Stmt *stmt, const Facts *facts, void *context)
{
    if (!stmt)
        return NULL;
    Rewrite rewrite = *(const Rewrite *)context;
    rewrite.facts = rewrite.learns ? facts : rewrite.facts;
    Stmt draft = *stmt;
    if (stmt->kind == STMT_STORE) {
        draft.target = rewrite_value(&rewrite, stmt->target);
        draft.value = rewrite_value(&rewrite, stmt->value);
        return draft.target == stmt->target && draft.value == stmt->value ? stmt
                                                                          : stmt_make(ir, draft);
    }
    if (stmt->kind == STMT_IF)
        draft.condition = rewrite_value(&rewrite, stmt->condition);
    if (stmt->kind == STMT_LOOP) {
        draft.start = rewrite_index(&rewrite, stmt->start);
        draft.end = rewrite_index(&rewrite, stmt->end);
    }
    return map_children(ir, &draft, facts, rewrite_one, context);
}

const Stmt *rewrite_stmt(const Rewrite *rewrite, const Stmt *stmt)
{
    return rewrite_one(rewrite->ir, stmt, rewrite->facts, (void *)rewrite);
}

const Stmt *stmt_simplify(Ir *ir, const Facts *facts, const Stmt *stmt)
{
    return rewrite_stmt(&(Rewrite){.ir = ir, .facts = facts, .learns = true}, stmt);
}

void visit_stmt(const Stmt *stmt, StmtVisitor *visit, void *context)
{
    if (!stmt)
        return;
    visit(stmt, context);
    for (int i = 0; i < stmt->child_count; i++)
        visit_stmt(stmt->children[i], visit, context);
    visit_stmt(stmt->body, visit, context);
    visit_stmt(stmt->otherwise, visit, context);
}

static void note_stage(const Stmt *stmt, void *name)
{
    if (stmt->kind == STMT_STORE)
        *(const char **)name = stmt->stage;
}

const char *stmt_last_stage(const Stmt *stmt)
{
    const char *stage = NULL;
    visit_stmt(stmt, note_stage, (void *)&stage);
    return stage;
}

typedef struct {
    ValueVisitor *visit;
    void *context;
} Visiting;

static void visit_own_values(const Stmt *stmt, void *context)
{
    const Visiting *visiting = context;
    const Value *values[] = {stmt->condition, stmt->target, stmt->value};
    for (int i = 0; i < COUNT(values); i++) {
        if (values[i])
            visit_value(values[i], visiting->visit, visiting->context);
    }
    if (stmt->kind == STMT_LOOP) {
        visit_index(stmt->start, visiting->visit, visiting->context);
        visit_index(stmt->end, visiting->visit, visiting->context);
    }
}

void visit_stmt_values(const Stmt *stmt, ValueVisitor *visit, void *context)
{
    visit_stmt(stmt, visit_own_values, &(Visiting){visit, context});
}

typedef struct {
    Arena *arena;
    Buffers buffers;
} BufferCollector;

static void collect_buffer(const Value *value, void *context)
{
    BufferCollector *collector = context;
    if (value->kind == VALUE_LOAD && !HOLDS(collector->buffers, value->buffer))
        PUSH(collector->arena, collector->buffers, value->buffer);
}

Buffers stmt_buffers(Arena *arena, const Stmt *stmt)
{
    BufferCollector collector = {.arena = arena};
    visit_stmt_values(stmt, collect_buffer, &collector);
    return collector.buffers;
}
