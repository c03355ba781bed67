# make install      copies kiln, its manual and examples under DESTDIR and PREFIX
# make uninstall    removes what was copied there
# make man          writes the man pages into BUILD/share/man
# make dist         writes the source tarball into BUILD
# make deb          writes the Debian package into BUILD
# make test-install       installs from the tarball, the package and a clone, and tunes with each
# make test-clean-system  runs demo and test, and uses the package, in a new Debian system (as root)

VERSION := $(shell sed -n 's/^.define KILN_VERSION "\(.*\)"/\1/p' lib/base/version.h)
CLEAN_SYSTEM ?= $(BUILD)/clean-system
CLEAN_STEPS ?= demo test $(BUILD)/kiln_$(VERSION)_$$(dpkg --print-architecture).deb

.PHONY: install uninstall man dist deb test-install test-clean-system

# `kiln help TOPIC` reads these, in the build folder as in an installation.
HELP_PAGES = $(patsubst %,$(BUILD)/share/kiln/%,$(wildcard docs/*.md))
commands: $(HELP_PAGES)
$(HELP_PAGES): $(BUILD)/share/kiln/%: %
	@install -D -m 644 $< $@

# Through the environment, so that no character of a path needs quoting.
install uninstall: export KILN_DESTDIR = $(DESTDIR)
install uninstall: export KILN_PREFIX = $(PREFIX)

install: all
	@scripts/install "$(BUILD)" "$$KILN_DESTDIR" "$$KILN_PREFIX"

uninstall:
	@scripts/install --remove "$$KILN_DESTDIR" "$$KILN_PREFIX"

man: all
	@scripts/manual "$(BUILD)/bin/kiln" "$(BUILD)/share/man"

dist:
	@scripts/dist "$(BUILD)" $(VERSION)

deb: all
	@scripts/packages require deb
	@scripts/deb "$(BUILD)" $(VERSION)

test-install:
	@scripts/packages install build tune test deb
	@bats --tap --print-output-on-failure tests/install

test-clean-system: deb
	@tests/clean-system "$(CLEAN_SYSTEM)" $(CLEAN_STEPS)
