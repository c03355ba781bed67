/* The symbols that a kernel's object exports. Their work is done in lib/runtime: what is generated
 * here only gives them the workload's signature, and describes the kernel in a constant. */
#pragma once

#include "codegen/gpu/device.h"
#include "codegen/module.h"

/* The names of runtime/exported.h's functions, after the prefix and an underscore. */
const char *exported_suffix(int function);

/* For a CPU. `form` says which symbols there are. */
Error define_interface(Module *module, const KernelParts *parts, CodeForm form);

/* NAME_create, _run, _destroy, _set_stream and _device_error, in a module for the GPU's host. */
Error define_device_interface(Module *module, const DeviceCode *device);

/* Each function of a CPU's interface passes its arguments on to that of the first prefix whose
 * kernel this CPU runs. */
Error define_forwarders(Module *module, const Strings *prefixes);
