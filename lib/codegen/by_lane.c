#include "codegen/by_lane.h"

#include "base/integer.h"

#include <llvm-c/Target.h>
#include <stdlib.h>

enum { VECTOR_BYTES = 16, MOST_LANES = 4 };

/* An instruction of the block, and its position there. */
typedef struct {
    LLVMValueRef value;
    int at;
} Placed;

typedef struct {
    Placed load;
    LLVMValueRef base;
    int64_t offset, bytes;
    int stores; /* how many come before it in the block */
    bool taken;
} Broadcast;

/* Broadcasts at consecutive addresses, the lowest first. */
typedef struct {
    const Broadcast *lanes[MOST_LANES];
    int count;
    const Broadcast *earliest;
} Group;

typedef struct {
    Module *module;
    Arena arena;
    LIST(Placed) instructions; /* sorted by value */
    LIST(Broadcast) broadcasts;
    LIST(Group) groups;
} Block;

static int64_t type_bytes(const Module *module, LLVMTypeRef type)
{
    return (int64_t)LLVMABISizeOfType(LLVMGetModuleDataLayout(module->module), type);
}

static bool is_broadcast(const Module *module, LLVMValueRef value)
{
    if (!LLVMIsALoadInst(value) || value_lanes(value) > 1 ||
        type_bytes(module, LLVMTypeOf(value)) < VECTOR_BYTES / MOST_LANES)
        return false;
    for (LLVMUseRef use = LLVMGetFirstUse(value); use; use = LLVMGetNextUse(use)) {
        if (!LLVMIsAInsertElementInst(LLVMGetUser(use)))
            return false;
    }
    return LLVMGetFirstUse(value);
}

static Broadcast describe_broadcast(const Module *module, Placed load, int stores)
{
    Broadcast broadcast = {load,   LLVMGetOperand(load.value, 0),
                           0,      type_bytes(module, LLVMTypeOf(load.value)),
                           stores, false};
    while (LLVMIsAGetElementPtrInst(broadcast.base) && LLVMGetNumOperands(broadcast.base) == 2 &&
           LLVMIsAConstantInt(LLVMGetOperand(broadcast.base, 1))) {
        /* An index that is never reached may be any number at all. */
        uint64_t steps = (uint64_t)LLVMConstIntGetSExtValue(LLVMGetOperand(broadcast.base, 1));
        uint64_t step = (uint64_t)type_bytes(module, LLVMGetGEPSourceElementType(broadcast.base));
        broadcast.offset = (int64_t)((uint64_t)broadcast.offset + (steps * step));
        broadcast.base = LLVMGetOperand(broadcast.base, 0);
    }
    return broadcast;
}

static bool may_write(LLVMValueRef instruction)
{
    if (!LLVMIsACallInst(instruction))
        return LLVMIsAStoreInst(instruction) || LLVMIsAAtomicRMWInst(instruction) ||
               LLVMIsAAtomicCmpXchgInst(instruction);
    if (!LLVMIsAIntrinsicInst(instruction))
        return true;
    size_t length = 0;
    const char *name = LLVMGetValueName2(LLVMGetCalledValue(instruction), &length);
    return LLVMGetTypeKind(LLVMTypeOf(instruction)) == LLVMVoidTypeKind &&
           !strstr(name, "prefetch");
}

static int by_value(const void *left, const void *right)
{
    return COMPARE((uintptr_t)((const Placed *)left)->value,
                   (uintptr_t)((const Placed *)right)->value);
}

static void read_block(Block *block, LLVMBasicBlockRef source)
{
    int stores = 0;
    for (LLVMValueRef next = LLVMGetFirstInstruction(source); next;
         next = LLVMGetNextInstruction(next)) {
        Placed placed = {next, block->instructions.count};
        PUSH(&block->arena, block->instructions, placed);
        stores += may_write(next);
        if (is_broadcast(block->module, next))
            PUSH(&block->arena, block->broadcasts,
                 describe_broadcast(block->module, placed, stores));
    }
    if (block->broadcasts.count > 0)
        qsort(block->instructions.items, (size_t)block->instructions.count, sizeof(Placed),
              by_value);
}

/* The broadcast `steps` elements after `from` that no group has yet, or NULL. */
static Broadcast *neighbour(const Block *block, const Broadcast *from, int steps)
{
    for (int i = 0; i < block->broadcasts.count; i++) {
        Broadcast *other = &block->broadcasts.items[i];
        if (!other->taken && other->base == from->base && other->stores == from->stores &&
            (uint64_t)other->offset == (uint64_t)from->offset + (uint64_t)(steps * from->bytes) &&
            LLVMTypeOf(other->load.value) == LLVMTypeOf(from->load.value))
            return other;
    }
    return NULL;
}

static void find_groups(Block *block)
{
    for (int i = 0; i < block->broadcasts.count; i++) {
        const Broadcast *first = &block->broadcasts.items[i];
        int count = 0;
        while (count < VECTOR_BYTES / first->bytes && neighbour(block, first, count))
            count++;
        if (count < 2)
            continue;
        Group group = {.count = count / 2 * 2, .earliest = neighbour(block, first, 0)};
        for (int lane = 0; lane < group.count; lane++) {
            Broadcast *member = neighbour(block, first, lane);
            member->taken = true;
            group.lanes[lane] = member;
            group.earliest = member->load.at < group.earliest->load.at ? member : group.earliest;
        }
        PUSH(&block->arena, block->groups, group);
    }
}

/* The position of the last instruction of the block that reads `value`. */
static int last_use(const Block *block, LLVMValueRef value)
{
    int last = 0;
    for (LLVMUseRef use = LLVMGetFirstUse(value); use; use = LLVMGetNextUse(use)) {
        const Placed *user = bsearch(&(Placed){LLVMGetUser(use), 0}, block->instructions.items,
                                     (size_t)block->instructions.count, sizeof *user, by_value);
        if (!user)
            continue;
        /* These only rename their operand, or are folded into a multiplication. */
        bool passes = LLVMIsAInsertElementInst(user->value) ||
                      LLVMIsAShuffleVectorInst(user->value) || LLVMIsABitCastInst(user->value) ||
                      LLVMGetInstructionOpcode(user->value) == LLVMXor;
        last = (int)larger(last, passes ? last_use(block, user->value) : user->at);
    }
    return last;
}

static void hold_register(int *changes, int first, int last)
{
    changes[first]++;
    changes[larger(first, last) + 1]--;
}

/* The most that would be live at once: accumulators, loaded vectors, groups and lone broadcasts. */
static int registers_needed(Block *block)
{
    int length = block->instructions.count;
    int *changes = arena_alloc(&block->arena, sizeof *changes * (size_t)(length + 1));
    for (int i = 0; i < length; i++) {
        Placed own = block->instructions.items[i];
        if (value_lanes(own.value) > 1 && LLVMIsAPHINode(own.value))
            hold_register(changes, 0, length - 1);
        else if (value_lanes(own.value) > 1 && LLVMIsALoadInst(own.value))
            hold_register(changes, own.at, last_use(block, own.value));
    }
    for (int i = 0; i < block->broadcasts.count; i++) {
        const Broadcast *own = &block->broadcasts.items[i];
        if (!own->taken)
            hold_register(changes, own->load.at, last_use(block, own->load.value));
    }
    for (int i = 0; i < block->groups.count; i++) {
        const Group *group = &block->groups.items[i];
        int last = 0;
        for (int lane = 0; lane < group->count; lane++)
            last = (int)larger(last, last_use(block, group->lanes[lane]->load.value));
        hold_register(changes, group->earliest->load.at, last);
    }
    int most = 0;
    for (int i = 0, live = 0; i < length; i++) {
        live += changes[i];
        most = (int)larger(most, live);
    }
    return most;
}

static void join(Module *module, const Group *group)
{
    LLVMBuilderRef builder = module->builder;
    const Broadcast *lowest = group->lanes[0];
    LLVMPositionBuilderBefore(builder, group->earliest->load.value);
    LLVMValueRef offset = module_word(module, lowest->offset);
    LLVMValueRef address =
        LLVMBuildGEP2(builder, module_type(module, TYPE_I8, 1), lowest->base, &offset, 1, "");
    LLVMValueRef vector = LLVMBuildLoad2(
        builder, LLVMVectorType(LLVMTypeOf(lowest->load.value), (unsigned)group->count), address,
        "");
    LLVMSetAlignment(vector, LLVMGetAlignment(lowest->load.value));
    for (int lane = 0; lane < group->count; lane++) {
        LLVMValueRef load = group->lanes[lane]->load.value;
        LLVMPositionBuilderBefore(builder, load);
        LLVMReplaceAllUsesWith(
            load, LLVMBuildExtractElement(builder, vector, module_word(module, lane), ""));
        LLVMInstructionEraseFromParent(load);
    }
}

static void join_in_block(Module *module, LLVMBasicBlockRef source)
{
    Block block = {.module = module};
    read_block(&block, source);
    find_groups(&block);
    if (block.groups.count > 0 && registers_needed(&block) < module->task->target.registers) {
        for (int i = 0; i < block.groups.count; i++)
            join(module, &block.groups.items[i]);
    }
    arena_free(&block.arena);
}

void join_broadcast_loads(Module *module)
{
    for (LLVMValueRef function = LLVMGetFirstFunction(module->module); function;
         function = LLVMGetNextFunction(function)) {
        for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block;
             block = LLVMGetNextBasicBlock(block))
            join_in_block(module, block);
    }
}
