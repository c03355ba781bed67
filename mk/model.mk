# make model  measures generated workloads on this machine, and trains the built-in cost model anew

# The first and the last. A database that is there already is added to.
MODEL_SEEDS ?= 0 991
MODEL_DB ?= $(BUILD)/training.jsonl

commands: $(LIBEXEC)/builtin.model
$(LIBEXEC)/builtin.model: training/builtin.model
	$(call step,copy) install -m 644 $< $@

.PHONY: model
model:
	@scripts/packages require build tune test
	@$(MAKE) $(IN_PARALLEL) commands
	PATH="$(abspath $(BUILD))/bin:$$PATH" training/measure $(MODEL_SEEDS) builtin >>"$(MODEL_DB)"
	"$(BUILD)/bin/kiln" train --from analytic --relative --rounds 240 --holdout 0 \
		-o training/builtin.model "$(MODEL_DB)"
	@$(MAKE) commands
