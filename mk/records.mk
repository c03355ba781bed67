# make bench-records   times rank, lookup and compaction on databases of up to 100,000 records

.PHONY: bench-records
bench-records:
	@scripts/packages require build tune test
	@$(MAKE) $(IN_PARALLEL) commands
	PATH="$(abspath $(BUILD))/bin:$$PATH" tests/bench/records "$(BUILD)/bench-records" $(BENCH)
