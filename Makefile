BUILD ?= build
LLVM_CONFIG ?= llvm-config-19
CFLAGS ?= -O2 -g
KILN_CFLAGS = -std=c11 -D_GNU_SOURCE -Ilib -Wall -Wextra -MMD -MP
LDLIBS = -ljansson -lxxhash -lm

archives = $(foreach folder,$(1),$(BUILD)/lib/$(folder).a)
objects = $(patsubst %.c,$(BUILD)/%.o,$(wildcard lib/$(1)/*.c lib/$(1)/*/*.c))
RECORDS = record target workload base
COMPILER = lower schedule ir

folders.task = $(RECORDS)
folders.rank = $(RECORDS)
folders.run = measure $(RECORDS)
folders.sample = search $(COMPILER) $(RECORDS)
folders.mutate = $(folders.sample)
folders.postproc = $(folders.sample)
folders.build = codegen $(COMPILER) $(RECORDS)
folders.show = codegen $(folders.sample)
folders.export = codegen measure $(COMPILER) $(RECORDS)

.SECONDEXPANSION:
.SECONDARY:
all: $(patsubst tools/%.c,$(BUILD)/libexec/kiln/kiln-%,$(filter-out tools/kiln.c,$(wildcard tools/*.c)))

$(BUILD)/libexec/kiln/kiln-%: $(BUILD)/tools/%.o $$(call archives,$$(folders.$$*))
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $^ $(LDLIBS) $(if $(filter codegen,$(folders.$*)),$(shell $(LLVM_CONFIG) --ldflags --libs)) -o $@

$(BUILD)/lib/%.a: $$(call objects,$$*)
	@mkdir -p $(@D)
	rm -f $@ && $(AR) rcs $@ $^

$(BUILD)/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(KILN_CFLAGS) -isystem $(shell $(LLVM_CONFIG) --includedir) $(CFLAGS) -c $< -o $@

-include $(shell find $(BUILD) -name '*.d' 2>/dev/null)
