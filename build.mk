# How the C is compiled. The Makefile calls this once the packages are installed.

OUT ?= build

MSGPACK := $(shell pkg-config --exists msgpack-c && echo msgpack-c || echo msgpack)
PACKAGES := glib-2.0 jansson yaml-0.1 $(MSGPACK) libevent_core libevent_extra hiredis rdkafka \
	libevent_openssl libcurl libmicrohttpd gnutls libssl libcrypto libzstd libarchive zlib

WARNINGS := -Wall -Wextra -Wshadow -Wconversion -Wformat=2 -Wvla -Wmissing-prototypes \
	$(if $(CI),-Werror)
LANGUAGE := -std=gnu17 -D_GNU_SOURCE -I. \
	$(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(PACKAGES) libseccomp))
HARDENING := -O2 -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2 -fstack-protector-strong \
	-fstack-clash-protection
SANITIZERS := -O1 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
FLAVOUR := $(if $(SANITIZE),$(SANITIZERS),$(HARDENING))

COMPILE = $(CC) $(LANGUAGE) $(WARNINGS) -g -fPIE -MMD -MP $(CPPFLAGS) $(CFLAGS)
LINK = $(CC) -Wl,-z,relro,-z,now,--as-needed $(LDFLAGS)
LIBS := $(shell pkg-config --libs $(PACKAGES)) -lm

sources = $(sort $(shell find $(wildcard $(1)) /dev/null -name '*.c'))
objects = $(patsubst %.c,$(OUT)/obj/%.o,$(call sources,$(1)))
static_objects = $(patsubst %.c,$(OUT)/obj/static/%.o,$(call sources,$(1)))

SMALL := lib/base lib/wire
CORE := $(filter-out %/cli/main.o,$(call objects,lib schemas config state dispatcher worker cli))
UNIT_TESTS := $(patsubst tests/unit/%.c,$(OUT)/unit/%,$(wildcard tests/unit/*_test.c))

.PHONY: programs probe unit-tests language-flags
.SECONDARY:

programs: $(addprefix $(OUT)/bin/,mayfly mayfly-launcher mayfly-init mayfly-gateway mayfly-guest \
	mayfly-gvisor mayfly-stat.so make-guest make-initramfs)
probe: $(OUT)/probe
unit-tests: $(UNIT_TESTS)

language-flags:
	@echo $(LANGUAGE) $(WARNINGS)

$(OUT)/obj/%.o: %.c build.mk
	@mkdir -p $(@D)
	@echo "  CC    $<"
	@$(COMPILE) $(FLAVOUR) -c $< -o $@

# These programs run in roots that have no libraries, so they are static, which rules out ASan.
$(OUT)/obj/static/%.o: %.c build.mk
	@mkdir -p $(@D)
	@echo "  CC    $< (static)"
	@$(COMPILE) $(HARDENING) $(if $(SANITIZE),-fsanitize=undefined -fsanitize-undefined-trap-on-error) \
		-ffunction-sections -c $< -o $@

# The assembler embeds these files, so the compiler's dependency lists miss them.
$(OUT)/obj/state/scripts.o: $(wildcard state/lua/*.lua)
$(OUT)/obj/static/sandbox/gvisor/main.o: sandbox/gvisor/config.json
$(OUT)/obj/static/sandbox/init/interpreter.o: sandbox/preload/standby.py $(OUT)/obj/getenv.so
$(OUT)/obj/static/sandbox/init/interpreter.o: private COMPILE += -Wa,-I$(OUT)/obj
$(OUT)/obj/cli/manual/manual.o: cli/manual/frame.roff
$(OUT)/obj/worker/base_template.o: $(wildcard worker/*.sh)
$(OUT)/obj/worker/live/setup.o: $(wildcard worker/live/*.sh)

XTERM ?= /usr/share/nodejs/xterm
$(OUT)/obj/web/terminal/xterm.%: dispatcher/console/xterm.sh $(XTERM)/package.json
	@mkdir -p $(@D)
	@sh $< $* $(XTERM) > $@.new && mv $@.new $@

# The folders are listed too, since they change when a file is removed.
$(OUT)/obj/console_files.o: dispatcher/console/embed.sh $(shell find dispatcher/console/web) \
	$(addprefix $(OUT)/obj/web/terminal/xterm.,js css)
	@mkdir -p $(@D)
	@echo "  EMBED dispatcher/console/web"
	@sh $< $(sort $(filter %.html %.js %.css %.svg,$^)) > $(@:.o=.c)
	@$(CC) $(LANGUAGE) $(WARNINGS) -fPIE $(CPPFLAGS) $(CFLAGS) -c $(@:.o=.c) -o $@

$(OUT)/obj/core.a: $(CORE) $(OUT)/obj/console_files.o
	@rm -f $@
	@$(AR) rcsT $@ $^

$(OUT)/bin/mayfly: $(OUT)/obj/cli/main.o $(OUT)/obj/core.a
	@mkdir -p $(@D)
	@echo "  LINK  $@"
	@$(LINK) $(FLAVOUR) -pie $^ $(LIBS) -o $@

$(OUT)/bin/mayfly-launcher: $(call objects,sandbox/launcher lib/net/netlink.c $(SMALL))
	@mkdir -p $(@D)
	@echo "  LINK  $@"
	@$(LINK) $(FLAVOUR) -pie $^ $(shell pkg-config --libs libseccomp) -o $@

$(OUT)/bin/mayfly-init: $(call static_objects,sandbox/init $(SMALL))
$(OUT)/bin/mayfly-gateway: $(call static_objects,sandbox/gateway lib/net $(SMALL))
$(OUT)/bin/mayfly-gvisor: $(call static_objects,sandbox/gvisor sandbox/launcher/link.c \
	lib/net/netlink.c $(SMALL))
$(OUT)/bin/mayfly-guest: STATIC_LIBS := $(shell pkg-config --static --libs libseccomp)
$(OUT)/bin/mayfly-guest: $(filter-out %/launcher/main.o, \
	$(call static_objects,sandbox/guest sandbox/launcher lib/net/netlink.c $(SMALL)))
$(addprefix $(OUT)/bin/,mayfly-init mayfly-gateway mayfly-guest mayfly-gvisor):
	@mkdir -p $(@D)
	@echo "  LINK  $@"
	@$(LINK) -static-pie -Wl,--gc-sections $^ $(STATIC_LIBS) -o $@

# These are loaded into a template's programs, whichever libc those have.
$(OUT)/bin/mayfly-stat.so: sandbox/preload/stat.c build.mk
$(OUT)/obj/getenv.so: sandbox/preload/getenv.c sandbox/preload/getenv.h build.mk
$(OUT)/bin/mayfly-stat.so $(OUT)/obj/getenv.so:
	@mkdir -p $(@D)
	@echo "  LINK  $@"
	@$(CC) $(LANGUAGE) $(WARNINGS) -O2 -U_FORTIFY_SOURCE -fPIC -shared -nostdlib \
		-Wl,-z,lazy,-z,noseparate-code $(filter %.c,$^) -o $@

$(OUT)/bin/make-%: scripts/make-%
	@install -D $< $@

$(OUT)/probe: $(patsubst %.c,$(OUT)/obj/static/%.o,$(call sources,tests/probe))
	@echo "  LINK  $@"
	@$(LINK) -static-pie -Wl,--gc-sections $^ -o $@

$(OUT)/unit/%: $(OUT)/obj/tests/unit/%.o $(OUT)/obj/core.a
	@mkdir -p $(@D)
	@$(LINK) $(FLAVOUR) -pie $^ $(LIBS) $(shell pkg-config --libs cmocka) -o $@

-include $(shell find $(OUT)/obj -name '*.d' 2>/dev/null)
