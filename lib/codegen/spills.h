/* What LLVM's register allocator could not keep in registers. */
#pragma once

#include "base/text.h"

/* Adds a line for each phase in `assembly`: how many vectors its innermost loops spill and reload.
 */
void describe_spills(Text *text, const char *assembly);
