/* The symbols that a kernel's object exports. Their work is done in lib/runtime: what is generated
 * here only gives them the workload's signature, and describes the kernel in a constant. */
#pragma once

#include "codegen/gpu/device.h"

/* For a CPU. `form` says which symbols there are. */
Error define_interface(Module *module, KernelParts parts, CodeForm form);

/* NAME_create, _run, _destroy, _set_stream and _device_error, in a module for the GPU's host. */
Error define_device_interface(Module *module, const DeviceCode *device);
