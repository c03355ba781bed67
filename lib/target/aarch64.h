/* What code generation needs to know of 64-bit Arm. */
#pragma once

#include "target/target.h"

/* What Linux must report to run code for `target`: bits of AT_HWCAP and of AT_HWCAP2. */
typedef struct {
    uint64_t hwcap, hwcap2;
} HwcapBits;
HwcapBits target_hwcap_bits(const Target *target);
