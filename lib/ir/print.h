/* The loop IR as text for people. */
#pragma once

#include "base/text.h"
#include "ir/stmt.h"

void print_value(Text *text, const Value *value);
void print_stmt(Text *text, const Stmt *stmt, int indent);
