#include "codegen/gpu/kernel.h"

void define_maths(Module *module)
{
    (void)module;
}
