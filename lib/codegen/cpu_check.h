/* The part of the runtime that asks whether this CPU runs a kernel, as LLVM IR text. */
#pragma once

#include "base/text.h"
#include "target/target.h"

/* Defines `i1 @$.supported()`, where `$` stands for the kernel's prefix. */
void write_cpu_check(Text *text, const Target *target);

/* Goes on in a new block if the i1 %LABEL.ok holds, and otherwise to the block %refuse. */
void write_requirement(Text *text, const char *label);

/* One for each architecture: the instructions of that function, as a run of requirements. */
void write_x86_requirements(Text *text, const Target *target);
void write_aarch64_requirements(Text *text, const Target *target);
