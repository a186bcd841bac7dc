# Builds the components for one Open MPI, into OUT. `make install` at the top does this by itself.
#
#   FERRY_LIB                the directory with libferry.so
#   OMPI_CFLAGS, OMPI_LIBS   for an Open MPI whose internal headers pkg-config does not find
OUT ?= ../target/openmpi
FERRY_LIB ?= /usr/local/lib
# From 5.0 on, Open MPI's headers call PMIx, which its pkg-config file does not always name.
PACKAGES = ompi-c $(shell pkg-config --exists 'ompi-c >= 5' pmix && echo pmix)
OMPI_CFLAGS ?= $(shell pkg-config --cflags $(PACKAGES))
OMPI_LIBS ?= $(shell pkg-config --libs $(PACKAGES)) -lopen-pal
CFLAGS ?= -O2 -g
# Open MPI's free lists use a 16-byte compare-and-swap, which gcc emits on x86-64 only when asked.
ATOMICS = $(if $(filter x86_64%,$(shell $(CC) -dumpmachine)),-mcx16)

# Open MPI's own headers do not pass these warnings.
COMPILE = $(CC) -std=gnu11 -Wall -Wextra -Werror $(CFLAGS) -fPIC -fvisibility=hidden -fno-plt \
	$(ATOMICS) -Icommon -I../capi/include $(patsubst -I%,-isystem %,$(OMPI_CFLAGS)) -idirafter not-installed

.PHONY: all check has-headers
all: $(OUT)/mca_osc_ferry.so $(OUT)/mca_btl_ferry.so $(OUT)/mca_mpool_ferry.so

# The engine may outlive the component that gave it its progress hook, so none is unloaded.
.SECONDEXPANSION:
$(OUT)/mca_%_ferry.so: $$(wildcard $$*/*) $(wildcard common/*.[ch]) ../capi/include/ferry.h
	@mkdir -p $(OUT)
	$(COMPILE) -pthread -shared $(filter %.c,$^) -o $@ -Wl,-z,defs,-z,nodelete,-rpath,'$$ORIGIN/..' \
		-L$(FERRY_LIB) -lferry $(OMPI_LIBS)

check:
	$(COMPILE) -fsyntax-only $(wildcard */*.c)

has-headers:
	@echo '#include "ompi/mca/osc/osc.h"' | $(COMPILE) -include ompi_config.h -E -xc - >/dev/null
