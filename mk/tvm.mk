# TVM's logs.

folders.import = tvm $(COMPILER)
folders.convert = tvm $(COMPILER)
SANITIZED_TESTS += import convert
