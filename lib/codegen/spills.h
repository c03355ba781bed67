/* What LLVM's register allocator could not keep in registers. */
#pragma once

#include "base/text.h"

/* Adds a line for each phase in `assembly`, with the vector spills of its innermost loops. */
void describe_spills(Text *text, const char *assembly);
