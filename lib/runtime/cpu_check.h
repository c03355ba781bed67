/* Whether this CPU has a kernel's instructions. It runs on any CPU of the architecture. */
#pragma once

#include "runtime/kernel.h"
#include "runtime/system.h"

INTERNAL bool cpu_meets(const CpuNeeds *needs);
