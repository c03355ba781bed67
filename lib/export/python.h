/* The Python module of an exported kernel. */
#pragma once

#include "export/fleet.h"

const char *export_python(Arena *arena, const Fleet *fleet);
