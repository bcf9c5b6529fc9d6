// libFuzzer's entry for `make fuzz`. $FUZZ_TARGET names the parser.
#include "parsers.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len) {
  Buf out = {0};
  const char *parser = env("FUZZ_TARGET");
  if (!parser || !describe_input(parser, (const char *)bytes, len, 2, &out))
    abort();
  // Whatever came in, the writer's output is UTF-8, and JSON unless the wrapper made it too deep.
  size_t written = out.len;
  Arena arena = {0};
  utf8_repair(&out);
  if (out.len != written ||
      (!json_parse(&arena, out.data, out.len) && last_error.kind != ERR_LIMIT))
    abort();
  arena_free(&arena);
  buf_free(&out);
  arena_free(lasting); // It holds the text of each error.
  return 0;
}
