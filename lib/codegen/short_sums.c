#include "codegen/short_sums.h"

#include "codegen/arithmetic.h"

static unsigned mark_kind(const Module *module)
{
    static const char name[] = "kiln.largest";
    return LLVMGetMDKindIDInContext(module->context, name, sizeof name - 1);
}

void mark_widening(Module *module, LLVMValueRef call, int64_t largest)
{
    LLVMMetadataRef number = LLVMValueAsMetadata(emit_integer(module, TYPE_I64, 1, largest));
    LLVMMetadataRef mark = LLVMMDNodeInContext2(module->context, &number, 1);
    LLVMSetMetadata(call, mark_kind(module), LLVMMetadataAsValue(module->context, mark));
    module->widens_sums = true;
}

static bool has_one_use(LLVMValueRef value)
{
    return !LLVMGetNextUse(LLVMGetFirstUse(value));
}

/* What its mark says, or too much for any sum unless it is a widening with one use in the block. */
static int64_t largest_of(const Module *module, LLVMValueRef value, LLVMBasicBlockRef block)
{
    bool suits =
        LLVMIsACallInst(value) && LLVMGetInstructionParent(value) == block && has_one_use(value);
    LLVMValueRef mark = suits ? LLVMGetMetadata(value, mark_kind(module)) : NULL;
    return mark ? LLVMConstIntGetSExtValue(LLVMGetOperand(mark, 0)) : INT32_MAX;
}

static bool is_addition(LLVMValueRef value)
{
    return LLVMIsAInstruction(value) && LLVMGetInstructionOpcode(value) == LLVMAdd;
}

/* `sum` is `before + later`, where `before` is `earlier` or `rest + earlier`. */
static void share_widening(Module *module, LLVMValueRef sum, LLVMBasicBlockRef block)
{
    LLVMValueRef before = LLVMGetOperand(sum, 0);
    LLVMValueRef later = LLVMGetOperand(sum, 1);
    LLVMValueRef earlier =
        is_addition(before) && has_one_use(before) ? LLVMGetOperand(before, 1) : before;
    int64_t largest = largest_of(module, earlier, block) + largest_of(module, later, block);
    if (largest > INT16_MAX)
        return;
    LLVMPositionBuilderBefore(module->builder, sum);
    LLVMValueRef operands[] = {
        LLVMBuildAdd(module->builder, LLVMGetOperand(earlier, 0), LLVMGetOperand(later, 0), ""),
        LLVMGetOperand(later, 1)};
    LLVMValueRef both = LLVMBuildCall2(module->builder, LLVMGetCalledFunctionType(later),
                                       LLVMGetCalledValue(later), operands, COUNT(operands), "");
    mark_widening(module, both, largest);
    LLVMSetOperand(sum, 0,
                   earlier == before ? LLVMConstNull(LLVMTypeOf(sum)) : LLVMGetOperand(before, 0));
    LLVMSetOperand(sum, 1, both);
    if (earlier != before)
        LLVMInstructionEraseFromParent(before);
    LLVMInstructionEraseFromParent(earlier);
    LLVMInstructionEraseFromParent(later);
}

void share_widenings(Module *module)
{
    for (LLVMValueRef function = LLVMGetFirstFunction(module->module);
         function && module->widens_sums; function = LLVMGetNextFunction(function)) {
        for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block;
             block = LLVMGetNextBasicBlock(block)) {
            for (LLVMValueRef next = LLVMGetFirstInstruction(block); next;
                 next = LLVMGetNextInstruction(next)) {
                if (is_addition(next))
                    share_widening(module, next, block);
            }
        }
    }
}
