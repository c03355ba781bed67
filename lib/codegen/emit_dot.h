/* What emit_dot leaves to an architecture's own file. */
#pragma once

#include "codegen/emitter.h"

/* `operands` are the sum and the words of the two factors, in vectors of four lanes. */
LLVMValueRef emit_neon_dot(Emitter *emitter, const Value *dot, LLVMValueRef operands[3]);
