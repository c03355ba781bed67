# lib/runtime is linked into kernels and not into the tools. The clang beside llvm-config compiles
# it to bitcode for each architecture, with no header but clang's own, and codegen embeds that.

RUNTIME_CC ?= $(call llvm,--bindir)/clang
RUNTIME_ARCHS = x86_64 aarch64
# No loop there is worth more code, which every candidate would wait for.
RUNTIME_CFLAGS = -std=c11 -Ilib -Wall -Wextra -O2 -fPIC -ffreestanding -nostdlibinc -fno-ident \
	-fno-unroll-loops -fno-vectorize -fno-slp-vectorize -fno-strict-aliasing -fno-stack-protector \
	-fomit-frame-pointer -fasynchronous-unwind-tables -fno-discard-value-names \
	-Xclang -disable-lifetime-markers
BITCODE = $(foreach arch,$(RUNTIME_ARCHS),\
	$(patsubst lib/runtime/%.c,$(BUILD)/lib/runtime/$(arch)/%.bc,$(call sources,runtime)))

$(BUILD)/lib/runtime/%.bc: lib/runtime/$$(*F).c $(wildcard lib/runtime/*.h) mk/runtime.mk
	$(call step,bc  ) $(RUNTIME_CC) --target=$(*D)-unknown-linux-gnu $(RUNTIME_CFLAGS) \
		-emit-llvm -c $< -o $@

EMBEDDERS = $(BUILD)/lib/codegen/bitcode.o $(BUILD)/lint/lib/codegen/bitcode.o
$(EMBEDDERS): $(BITCODE)
$(EMBEDDERS): KILN_CFLAGS += -I$(BUILD)/lib/runtime

# It opens the parallel region that its kernels share.
$(BUILD)/tests/programs/shared_team.o $(BUILD)/lint/tests/programs/shared_team.o: KILN_CFLAGS += -fopenmp
$(BUILD)/tests/shared_team: TEST_LIBS += -fopenmp
