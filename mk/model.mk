# make model  measures generated workloads on this machine, and trains the built-in cost model anew

commands: $(LIBEXEC)/builtin.model
$(LIBEXEC)/builtin.model: training/builtin.model
	$(call step,copy) install -m 644 $< $@
