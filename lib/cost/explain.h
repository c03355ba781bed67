/* The analytic model's view of a program, as text for people. */
#pragma once

#include "base/text.h"
#include "lower/lower.h"

/* `program` is lowered to LOWER_TO_LOOPS. `seconds` is its measured time, or 0 if it has none. */
void explain_program(Text *text, const Program *program, double seconds);
