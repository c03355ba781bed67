# For --html, report also draws loops and measures the machine's ceilings.
folders.report = page measure model $(COMPILER)
SANITIZED_TESTS += page
