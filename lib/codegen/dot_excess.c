/* Integer sums wrap, so their order never changes the result. */
#include "codegen/dot_excess.h"

#include <string.h>

typedef LIST(LLVMValueRef) Instructions;

/* An accumulator that each trip of a loop takes through one or more `dot(sum, a, b) - excess`. */
typedef struct {
    LLVMValueRef phi;
    unsigned back_edge;
    Instructions subtractions; /* the last first */
    LLVMValueRef total;        /* of the excess so far, at the end of a trip */
} Chain;

typedef LIST(Chain) Chains;

static bool has_one_use(LLVMValueRef value)
{
    return LLVMGetFirstUse(value) && !LLVMGetNextUse(LLVMGetFirstUse(value));
}

static bool is_byte_dot(LLVMValueRef value)
{
    size_t length = 0;
    if (!LLVMIsAIntrinsicInst(value))
        return false;
    const char *name = LLVMGetValueName2(LLVMGetCalledValue(value), &length);
    return strstr(name, "neon.sdot") || strstr(name, "neon.udot");
}

static bool is_step(LLVMValueRef value, LLVMBasicBlockRef block)
{
    return LLVMIsAInstruction(value) && LLVMGetInstructionOpcode(value) == LLVMSub &&
           LLVMGetInstructionParent(value) == block && is_byte_dot(LLVMGetOperand(value, 0)) &&
           has_one_use(LLVMGetOperand(value, 0));
}

static bool is_read_within(LLVMValueRef value, LLVMBasicBlockRef block)
{
    for (LLVMUseRef use = LLVMGetFirstUse(value); use; use = LLVMGetNextUse(use)) {
        if (LLVMGetInstructionParent(LLVMGetUser(use)) == block &&
            !LLVMIsAPHINode(LLVMGetUser(use)))
            return true;
    }
    return false;
}

/* Only for a loop of one block, and a sum that nothing reads before the end of a trip. */
static bool find_chain(Arena *arena, LLVMValueRef phi, Chain *chain)
{
    LLVMBasicBlockRef block = LLVMGetInstructionParent(phi);
    if (LLVMCountIncoming(phi) != 2)
        return false;
    *chain = (Chain){.phi = phi, .back_edge = LLVMGetIncomingBlock(phi, 1) == block};
    LLVMValueRef sum = LLVMGetIncomingValue(phi, chain->back_edge);
    if (LLVMGetIncomingBlock(phi, chain->back_edge) != block || !is_step(sum, block) ||
        is_read_within(sum, block))
        return false;
    do {
        PUSH(arena, chain->subtractions, sum);
        sum = LLVMGetOperand(LLVMGetOperand(sum, 0), 0);
    } while (is_step(sum, block) && has_one_use(sum));
    return sum == phi && has_one_use(phi);
}

static bool have_same_excess(const Chain *left, const Chain *right)
{
    bool same = left->subtractions.count == right->subtractions.count;
    for (int i = 0; same && i < left->subtractions.count; i++)
        same = LLVMGetOperand(left->subtractions.items[i], 1) ==
               LLVMGetOperand(right->subtractions.items[i], 1);
    return same;
}

static LLVMValueRef sum_excess(LLVMBuilderRef builder, const Chain *chain)
{
    LLVMPositionBuilderBefore(builder, chain->phi);
    LLVMValueRef phi = LLVMBuildPhi(builder, LLVMTypeOf(chain->phi), "");
    LLVMValueRef total = phi;
    for (int i = chain->subtractions.count - 1; i >= 0; i--) {
        LLVMPositionBuilderBefore(builder, chain->subtractions.items[i]);
        total = LLVMBuildAdd(builder, total, LLVMGetOperand(chain->subtractions.items[i], 1), "");
    }
    LLVMBasicBlockRef blocks[] = {LLVMGetIncomingBlock(chain->phi, !chain->back_edge),
                                  LLVMGetIncomingBlock(chain->phi, chain->back_edge)};
    LLVMAddIncoming(phi, (LLVMValueRef[]){LLVMConstNull(LLVMTypeOf(phi)), total}, blocks, 2);
    return total;
}

static void subtract_once(LLVMBuilderRef builder, const Chain *chain)
{
    LLVMValueRef uncorrected = LLVMGetOperand(chain->subtractions.items[0], 0);
    LLVMPositionBuilderBefore(builder,
                              LLVMGetBasicBlockTerminator(LLVMGetInstructionParent(chain->phi)));
    LLVMValueRef corrected = LLVMBuildSub(builder, uncorrected, chain->total, "");
    for (int i = 0; i < chain->subtractions.count; i++) {
        LLVMValueRef step = chain->subtractions.items[i];
        LLVMReplaceAllUsesWith(step, i == 0 ? corrected : LLVMGetOperand(step, 0));
        LLVMInstructionEraseFromParent(step);
    }
    LLVMSetOperand(chain->phi, chain->back_edge, uncorrected);
}

static bool defer_in_block(Module *module, LLVMBasicBlockRef block)
{
    Chains chains = {0};
    for (LLVMValueRef phi = LLVMGetFirstInstruction(block); LLVMIsAPHINode(phi);
         phi = LLVMGetNextInstruction(phi)) {
        Chain chain;
        if (!find_chain(module->arena, phi, &chain))
            continue;
        for (int i = 0; i < chains.count && !chain.total; i++)
            chain.total = have_same_excess(&chains.items[i], &chain) ? chains.items[i].total : NULL;
        chain.total = chain.total ? chain.total : sum_excess(module->builder, &chain);
        PUSH(module->arena, chains, chain);
    }
    for (int i = 0; i < chains.count; i++)
        subtract_once(module->builder, &chains.items[i]);
    return chains.count > 0;
}

bool defer_dot_excess(Module *module)
{
    bool changed = false;
    for (LLVMValueRef function = LLVMGetFirstFunction(module->module); function;
         function = LLVMGetNextFunction(function)) {
        for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block;
             block = LLVMGetNextBasicBlock(block))
            changed |= defer_in_block(module, block);
    }
    return changed;
}
