# A stand-in for NVIDIA's driver that interprets PTX, for tests/gpu_driver.bats.

FAKE_GPU_SOURCES = $(wildcard tests/fake-gpu/*.c)
SOURCES += $(FAKE_GPU_SOURCES)

test-programs: $(BUILD)/tests/fake-gpu/libcuda.so.1

# Without CFLAGS, since programs that have no sanitizer load it.
$(BUILD)/tests/fake-gpu/libcuda.so.1: $(FAKE_GPU_SOURCES) tests/fake-gpu/ptx.h \
		lib/base/arena.c lib/base/error.c
	$(call step,cc  ) $(CC) $(KILN_CFLAGS) $(CPPFLAGS) -O2 -g -fPIC -fvisibility=hidden -shared \
		$(LDFLAGS) $(filter %.c,$^) -Wl,-soname,libcuda.so.1 -ljansson -lm -o $@
