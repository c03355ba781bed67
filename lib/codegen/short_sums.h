/* Without VNNI, a dot product of small bytes is vpmaddubsw, which sums pairs of products in 16
 * bits, and then vpmaddwd by 1, which widens those. Dot products that follow one another into one
 * accumulator share the second, for as long as their sum cannot overflow:
 *
 *     sum + widen(p) + widen(q)  ->  sum + widen(p + q)
 *
 * With weights of four bits, that is a whole block of 32. */
#pragma once

#include "codegen/module.h"

/* Notes on a widening call the largest magnitude that its operand can have. */
void mark_widening(Module *module, LLVMValueRef call, int64_t largest);

/* Needs the accumulators to be in registers already. */
void share_widenings(Module *module);
