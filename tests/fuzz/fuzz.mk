# The fuzzer. Only the parsers are compiled for it; what they call comes from the ordinary build.

include build.mk

PARSERS := schemas lib/base lib/wire lib/tar lib/net/destination.c lib/net/dns.c lib/net/ip.c \
	lib/http/head.c lib/http/range.c lib/http/reply.c lib/blob/s3_listing.c \
	lib/http/gunzip.c lib/http/multipart.c \
	lib/redis/address.c lib/redis/refusal.c state/topics.c state/objects.c worker/arrival.c \
	worker/run/untar.c worker/sandbox/sandbox.c worker/sandbox/task.c \
	worker/sandbox/live_task.c cli/job_file.c \
	cli/line_reader.c cli/census.c cli/member.c worker/run/outputs.c lib/http/envelope.c \
	dispatcher/e2b/recipe.c dispatcher/e2b/template_names.c worker/runtimes/e2b/events.c
FUZZED := $(patsubst %.c,$(OUT)/fuzz/obj/%.o,$(call sources,tests/fuzz $(PARSERS)))
WRAPPED := $(shell sed -n 's/^WRAPPER(\(.*\));/\1/p' tests/fuzz/*.c)
FUZZING := -fsanitize=address,undefined,fuzzer -fno-sanitize-recover=all

$(OUT)/fuzz/obj/%.o: %.c tests/fuzz/fuzz.mk
	@mkdir -p $(@D)
	@clang $(LANGUAGE) $(FUZZING) -gline-tables-only -MMD -MP -c $< -o $@

$(OUT)/fuzz/fuzzer: $(FUZZED) $(OUT)/obj/core.a
	@echo "  LINK  $@"
	@clang $(FUZZING) $(WRAPPED:%=-Wl,--wrap=%) $^ $(LIBS) -o $@

-include $(FUZZED:.o=.d)
