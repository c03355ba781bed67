# make test-operators  runs ONNX's own tests of each operator that kiln has
# make bench-networks  tunes four networks, and races ONNX Runtime and OpenVINO; BENCH=--help
# make bench-decoder   tunes MODEL=model.onnx with a state, and times its tokens; GGUF= adds llama.cpp
#
# protoc-c writes the reader of ONNX's messages, from the system's onnx.proto.

ONNX_PROTO ?= /usr/include/onnx/onnx.proto
export ONNX_PROTO
GENERATED = $(BUILD)/generated
ONNX_USERS = $(call sources,onnx) $(call sources,network) tools/extract.c tools/assemble.c \
	tests/fuzzers/onnx.c
ONNX_OBJECTS = $(ONNX_USERS:%.c=$(BUILD)/%.o) $(ONNX_USERS:%.c=$(BUILD)/lint/%.o)

$(GENERATED)/onnx.pb-c.c $(GENERATED)/onnx.pb-c.h &: $(ONNX_PROTO)
	$(call step,gen ) protoc-c --proto_path=$(<D) --c_out=$(@D) $<

$(GENERATED)/onnx.pb-c.o: $(GENERATED)/onnx.pb-c.c
	$(call step,cc  ) $(CC) $(CPPFLAGS) $(CFLAGS) -c $< -o $@

$(BUILD)/lib/onnx.a: $(GENERATED)/onnx.pb-c.o
$(ONNX_OBJECTS): $(GENERATED)/onnx.pb-c.h
$(ONNX_OBJECTS): KILN_CFLAGS += -isystem $(GENERATED)
$(LIBEXEC)/kiln-extract $(LIBEXEC)/kiln-assemble $(BUILD)/fuzz-onnx: OWN_LIBS = -lprotobuf-c

.PHONY: test-operators bench-networks bench-decoder

test-operators:
	@scripts/packages install build tune test
	@$(MAKE) $(IN_PARALLEL) commands
	@PATH="$(abspath $(BUILD))/bin:$$PATH" tests/onnx/python tests/onnx/node_tests.py

NETWORKS_VENV ?= $(HOME)/.cache/kiln-networks

$(NETWORKS_VENV)/bin/python:
	python3 -m venv $(NETWORKS_VENV) && $@ -m pip install -q -r tests/bench/networks-requirements.txt

bench-networks: $(NETWORKS_VENV)/bin/python
	@scripts/packages require build tune
	@$(MAKE) $(IN_PARALLEL) commands
	PATH="$(abspath $(BUILD))/bin:$$PATH" $< tests/bench/networks.py \
		--folder "$(BUILD)/bench-networks" $(BENCH)

bench-decoder:
	@scripts/packages install build tune decoder
	@$(MAKE) $(IN_PARALLEL) commands $(BUILD)/bench/bin/ceiling
	@tests/bench/decoder "$(abspath $(BUILD))" "$(or $(MODEL),$(error give MODEL=model.onnx))" "$(GGUF)"
