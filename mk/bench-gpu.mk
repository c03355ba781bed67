# make bench-gpu-kit  compiles candidates and the libraries' callers into GPU_KIT; needs LLVM
# make bench-gpu      races them on this machine's card, and first makes the kit if there is none

GPU_KIT ?= $(BUILD)/bench-gpu
CUDA_HOME ?= /usr/local/cuda

.PHONY: bench-gpu bench-gpu-kit

bench-gpu:
	@test -x "$(GPU_KIT)/race" || $(MAKE) bench-gpu-kit
	@"$(GPU_KIT)/race" $(CASES)

bench-gpu-kit:
	@scripts/packages require build tune
	@$(MAKE) $(IN_PARALLEL) commands runner
	@PATH="$(abspath $(BUILD))/bin:$$PATH" CUDA_HOME="$(CUDA_HOME)" \
		tests/bench/gpu/pack $(RUNNER) "$(GPU_KIT)"

ifneq ($(wildcard $(CUDA_HOME)/include/cudnn.h),)
SOURCES += tests/bench/gpu/library.c
$(BUILD)/lint/tests/bench/gpu/library.o: KILN_CFLAGS += -isystem $(CUDA_HOME)/include
endif
