#pragma once

#include "codegen/module.h"

/* Gives a body to each function of libm that the module has declared. */
void define_maths(Module *module);
