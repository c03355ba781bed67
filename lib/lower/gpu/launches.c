/* A launch's grid and block, and the variables that tell its threads apart. */
#include "base/integer.h"
#include "ir/print.h"
#include "lower/gpu/passes.h"

#include <inttypes.h>

enum { THREADS_TO_COPY = 256 };

static int64_t virtual_threads(const Nest *nest, int end)
{
    const int64_t many = INT64_C(1) << 30;
    int64_t count = nest->host && !stage_is_shared(nest->stage)
                        ? virtual_threads(nest->host, nest->host_level + 1)
                        : 1;
    for (int i = 0; i < end; i++) {
        if (nest->levels.items[i].kind == LOOP_VIRTUAL)
            count = smaller(count * smaller(nest->levels.items[i].var->extent, many), many);
    }
    return count;
}

static bool follows_data(const Nest *nest)
{
    bool follows = nest->body->uses.traits & USES_CHECK;
    for (int i = 0; i < nest->guards.count; i++)
        follows |= touches_memory(nest->guards.items[i].test->uses);
    for (int i = 0; i < nest->loads.count; i++) {
        for (int j = 0; j < nest->loads.items[i]->index_count; j++)
            follows |= (nest->loads.items[i]->indices[j]->uses.traits & USES_MEMORY) != 0;
    }
    return follows;
}

static void fit_nest(Launch *launch, const Nest *nest)
{
    for (int i = 0; i < nest->levels.count; i++) {
        const Level *level = &nest->levels.items[i];
        int64_t *size = NULL;
        if (level->kind == LOOP_BLOCK)
            size = &launch->grid[level->loop->thread - BLOCK_X];
        else if (level->kind == LOOP_THREAD)
            size = &launch->block[level->loop->thread - THREAD_X];
        if (size)
            *size = larger(*size, level->var->extent);
    }
    launch->follows_data |= follows_data(nest);
    launch->resident_blocks = larger(launch->resident_blocks, nest->stage->resident_blocks);
    launch->virtual_threads =
        larger(launch->virtual_threads, virtual_threads(nest, nest->levels.count));
}

static void name_indices(Ir *ir, Launch *launch)
{
    for (int i = 0; i < GRID_AXES; i++) {
        launch->block_index[i] = ir_variable(ir, thread_names[BLOCK_X + i], launch->grid[i], 0);
        Var *thread = ir_variable(ir, thread_names[THREAD_X + i], launch->block[i], 0);
        thread->threads = (uint32_t)USES_THREAD_X << i;
        launch->thread_index[i] = thread;
    }
}

static Launch new_launch(const Stage *stage, bool in_create)
{
    return (Launch){stage, in_create, {1, 1, 1}, {1, 1, 1}, .virtual_threads = 1};
}

static Error check_countable(const Launch *launch)
{
    int64_t count = 1;
    for (int i = 0; i < GRID_AXES; i++) {
        if (__builtin_mul_overflow(count, launch->grid[i], &count) ||
            __builtin_mul_overflow(count, launch->block[i], &count))
            return failure("%s would have more threads than can be counted", launch->stage->name);
    }
    return success();
}

static void add_launch(Program *program, const Launch *launch, const Stmt *body)
{
    Ir *ir = program->ir;
    const Stmt *phase =
        stmt_make(ir, (Stmt){STMT_PHASE, .body = body, .launch = program->launches.count,
                             .stage = launch->stage->name});
    PUSH(ir->arena, program->launches, *launch);
    const Stmt **all = launch->in_create ? &program->prepare : &program->drive;
    Stmts phases = {0};
    for (int i = 0; *all && i < (*all)->child_count; i++)
        PUSH(ir->arena, phases, (*all)->children[i]);
    PUSH(ir->arena, phases, phases.count ? NULL : *all);
    PUSH(ir->arena, phases, phase);
    *all = stmt_block(ir, phases.items, phases.count);
}

typedef LIST(Binding) Bindings;

/* A thread past the end of a loop is turned away by a guard, but what the block does together runs
 * there too, so the counter must still keep within its extent. */
static void bind_levels(Ir *ir, const Launch *launch, const Nest *nest, Bindings *bindings)
{
    for (int i = 0; i < nest->levels.count; i++) {
        const Level *level = &nest->levels.items[i];
        if (level->kind != LOOP_BLOCK && level->kind != LOOP_THREAD)
            continue;
        const Var *index = level->kind == LOOP_BLOCK
                               ? launch->block_index[level->loop->thread - BLOCK_X]
                               : launch->thread_index[level->loop->thread - THREAD_X];
        const Index *last = index_constant(ir, level->var->extent - 1);
        PUSH(ir->arena, *bindings,
             (Binding){level->var, index_min(ir, index_var(ir, index), last)});
    }
}

static Error build_launch(Program *program, const Stage *root)
{
    Ir *ir = program->ir;
    const Stages *stages = &program->schedule->stages;
    Launch launch = new_launch(root, root->place == PLACE_CREATE);
    for (int i = 0; i < stages->count; i++) {
        if (stages->items[i]->nest && stage_root(stages->items[i]) == root)
            fit_nest(&launch, stages->items[i]->nest);
    }
    TRY(check_countable(&launch));
    const GpuLimits *gpu = &program->schedule->task->target.gpu;
    launch.resident_blocks =
        smaller(smaller(launch.resident_blocks, gpu->resident_blocks),
                gpu->resident_threads / round_up(launch_threads(&launch), WARP_SIZE));
    name_indices(ir, &launch);
    Bindings bindings = {0};
    for (int i = 0; i < stages->count; i++) {
        if (stages->items[i]->nest && stage_root(stages->items[i]) == root)
            bind_levels(ir, &launch, stages->items[i]->nest, &bindings);
    }
    const Stmt *body = NULL;
    TRY(build_nest(program, &launch, root->nest, &body));
    const Rewrite binding = {.ir = ir, .bindings = bindings.items, .binding_count = bindings.count};
    add_launch(program, &launch, rewrite_stmt(&binding, body));
    return success();
}

static void choose_storage(Ir *ir, const Stage *stage)
{
    Buffer *buffer = stage->buffer;
    if (stage->role != ROLE_LET)
        buffer->skew = ir_variable(ir, arena_format(ir->arena, "%s.skew", stage->name),
                                   WIDEST_MOVE / type_info[buffer->type].bytes, 0);
    else if (stage->place == PLACE_AT)
        buffer->storage = stage_is_shared(stage) ? STORAGE_BLOCK : STORAGE_THREAD;
    else if (stage->place == PLACE_ROOT)
        buffer->storage = STORAGE_SHARED;
}

Error build_launches(Program *program)
{
    const Stages *stages = &program->schedule->stages;
    for (int i = 0; i < stages->count; i++)
        choose_storage(program->ir, stages->items[i]);
    for (int i = 0; i < stages->count; i++) {
        if (stages->items[i]->nest && !stages->items[i]->nest->host)
            TRY(build_launch(program, stages->items[i]));
    }
    return success();
}

Error add_constant_copies(Program *program)
{
    Ir *ir = program->ir;
    for (int i = 0; i < program->kept.count; i++) {
        Buffer *copy = program->kept.items[i];
        Launch launch = new_launch(copy->stage, true);
        launch.grid[0] = larger(ceil_divide(copy->elements->constant, THREADS_TO_COPY), 1);
        launch.block[0] = THREADS_TO_COPY;
        name_indices(ir, &launch);
        const Index *offset =
            index_add_scaled(ir, index_var(ir, launch.thread_index[0]),
                             index_var(ir, launch.block_index[0]), THREADS_TO_COPY);
        const Stmt *store = stmt_store(ir, copy->name, value_load(ir, copy, &offset, 1),
                                       value_load(ir, copy->stage->buffer, &offset, 1));
        const Value *inside = value_at_most(ir, offset, copy->elements->constant - 1);
        add_launch(program, &launch, stmt_if(ir, inside, store, NULL));
    }
    return success();
}

static void set_body(const Stmt *stmt, void *launches)
{
    if (stmt->kind == STMT_PHASE)
        ((Launch *)launches)[stmt->launch].body = stmt->body;
}

void set_launch_bodies(Program *program)
{
    for (int i = 0; i < program->launches.count; i++)
        program->launches.items[i].body = NULL;
    visit_stmt(program->prepare, set_body, program->launches.items);
    visit_stmt(program->drive, set_body, program->launches.items);
}

void print_launches(Text *text, const Launches *launches)
{
    for (int in_create = 1; in_create >= 0; in_create--) {
        const char *heading = in_create ? "create:\n" : "run:\n";
        for (int i = 0; i < launches->count; i++) {
            const Launch *launch = &launches->items[i];
            const int64_t *grid = launch->grid;
            const int64_t *block = launch->block;
            if (launch->in_create != in_create)
                continue;
            text_add(text,
                     "%s  launch %s on %" PRId64 " x %" PRId64 " x %" PRId64 " blocks of %" PRId64
                     " x %" PRId64 " x %" PRId64 " threads:\n",
                     heading, launch->stage->name, grid[0], grid[1], grid[2], block[0], block[1],
                     block[2]);
            print_stmt(text, launch->body, 2);
            heading = "";
        }
    }
}
