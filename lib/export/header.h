/* The C header and the Python module of an exported kernel. */
#pragma once

#include "export/fleet.h"

/* `openmp` says whether the library needs libgomp. */
Error export_header(Arena *arena, const Fleet *fleet, bool openmp, const char **header);
const char *export_python(Arena *arena, const Fleet *fleet);

/* As the language spells it: "f32[M, 768]". */
const char *shape_text(Arena *arena, const Workload *workload, const Tensor *tensor);

/* Lines that start with `margin`, or none if no member uses Winograd's method. */
const char *winograd_caveat(Arena *arena, const Fleet *fleet, const char *margin);
