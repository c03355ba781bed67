/* The transcendental functions. */
#pragma once

#include "codegen/module.h"

/* exp, log, sin, cos, rsqrt, tanh, erf or sigmoid, within 4 ulp. All but sin and cos are inline for
 * f32; the rest call libm for each lane. */
LLVMValueRef emit_function(Module *module, Op op, Type type, LLVMValueRef value);
