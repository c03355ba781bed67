#include "target/cuda_host.h"

#include <sys/utsname.h>

Error cuda_host_target(Arena *arena, Target *target)
{
    struct utsname system = {0};
    uname(&system);
    TRY(target_from_name(arena, system.machine, target));
    target->threads = 1;
    return success();
}
