// Text: its encodings, small questions about it, and printing it safely.
//
// Text from files, commands and servers can be any bytes at all. Providers accept only valid
// UTF-8, and a terminal obeys control characters, so text is repaired before it reaches either.
#include "base.h"

// ---- UTF-8 ----

static bool is_surrogate(uint32_t code) {
  return code >= 0xD800 && code <= 0xDFFF;
}

bool is_continuation(char byte) {
  return (byte & 0xC0) == 0x80;
}

size_t utf8_decode(const char *bytes, size_t len, uint32_t *code) {
  uint8_t lead = (uint8_t)bytes[0];
  if (lead < 0x80) {
    *code = lead;
    return 1;
  }

  // The first byte tells how many there are.
  *code = NOT_UTF8;
  size_t size = 2;
  if (lead >= 0xE0)
    size = 3;
  if (lead >= 0xF0)
    size = 4;
  if (lead < 0xC2 || lead > 0xF4 || size > len)
    return 1;

  uint32_t value = lead & (0x7FU >> size);
  for (size_t i = 1; i < size; i++) {
    if (!is_continuation(bytes[i]))
      return 1;
    value = value << 6 | (bytes[i] & 0x3F);
  }

  // A character that would fit in fewer bytes is invalid.
  static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
  if (value < smallest[size] || value >= NOT_UTF8 || is_surrogate(value))
    return 1;
  *code = value;
  return size;
}

void utf8_encode(Buf *out, uint32_t code) {
  static const uint8_t leads[] = {0x00, 0xC0, 0xE0, 0xF0};
  if (code >= NOT_UTF8 || is_surrogate(code))
    code = 0xFFFD;

  // Each byte after the first carries six bits.
  int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  buf_putc(out, (char)(leads[more] | code >> 6 * more));
  for (int i = more - 1; i >= 0; i--)
    buf_putc(out, (char)(0x80 | (code >> 6 * i & 0x3F)));
}

size_t utf8_span(const char *bytes, size_t len) {
  size_t at = 0;
  while (at < len) {
    // Most text is ASCII, which can be checked eight bytes at a time.
    uint64_t eight = UINT64_MAX;
    if (len - at >= 8)
      memcpy(&eight, bytes + at, 8);

    uint32_t code = 0;
    size_t size = eight & 0x8080808080808080 ? utf8_decode(bytes + at, len - at, &code) : 8;
    if (code == NOT_UTF8)
      break;
    at += size;
  }
  return at;
}

bool is_ascii(const Buf *text) {
  EACH_IN (const char, byte, text->data, text->len)
    if (*byte & 0x80)
      return false;
  return true;
}

bool is_utf8(const Buf *text) {
  return utf8_span(text->data, text->len) == text->len;
}

// A terminal obeys control characters, and those that change the direction of the text after them
// can disguise a command.
#define UNSAFE U"\x01\x08\x0B\x1F\x7F\x9F\u202A\u202E\u2066\u2069"

// Puts U+FFFD in place of each invalid byte, and of what would be unsafe at a terminal.
static void recode(Buf *text, bool is_for_terminal) {
  Buf out = {0};
  for (size_t at = 0; at < text->len;) {
    uint32_t code;
    at += utf8_decode(text->data + at, text->len - at, &code);
    bool is_unwanted = is_for_terminal && (!code || is_in_ranges(code, UNSAFE));
    utf8_encode(&out, is_unwanted ? NOT_UTF8 : code);
  }
  buf_move(text, &out);
}

void utf8_repair(Buf *text) {
  if (!is_utf8(text))
    recode(text, false);
}

size_t utf8_floor(const char *text, size_t at) {
  while (at && is_continuation(text[at]))
    at--;
  return at;
}

// ---- Escapes, marks and base64 ----

bool read_hex(const char *text, int digits, uint32_t *value) {
  char copy[16];
  snprintf(copy, sizeof copy, "%.*s", digits, text);
  *value = (uint32_t)strtoul(copy, NULL, 16);
  return strspn(copy, DIGITS "abcdefABCDEF") == (size_t)digits;
}

static bool read_unit(const char *bytes, size_t len, uint32_t *unit) {
  return len >= 6 && memcmp(bytes, "\\u", 2) == 0 && read_hex(bytes + 2, 4, unit);
}

size_t read_unicode_escape(const char *bytes, size_t len, Buf *out) {
  uint32_t high, low;
  if (!read_unit(bytes, len, &high))
    return 0;

  // A character past U+FFFF is written as two surrogates, each of which carries ten bits.
  bool has_second = read_unit(bytes + 6, len - 6, &low);
  if (has_second && high >> 10 == 0xD800 >> 10 && low >> 10 == 0xDC00 >> 10) {
    utf8_encode(out, 0x10000 + ((high & 0x3FF) << 10 | (low & 0x3FF)));
    return 12;
  }
  utf8_encode(out, high);
  return 6;
}

bool is_utf16(const Buf *text) {
  return starts_with(buf_str(text), "\xFF\xFE") || starts_with(buf_str(text), "\xFE\xFF");
}

bool skip_byte_order_mark(Buf *text, const char *name) {
  if (is_utf16(text))
    return fail("%s is UTF-16, and mote reads only UTF-8; convert it with iconv -f UTF-16 -t UTF-8",
                name);
  if (starts_with(buf_str(text), BYTE_ORDER_MARK))
    buf_drop(text, strlen(BYTE_ORDER_MARK));
  return true;
}

void base64_encode(Buf *out, const char *bytes, size_t len) {
  static const char letters[] = LETTERS DIGITS "+/";

  // Three bytes make four letters of six bits. A last group that is short is padded.
  for (size_t at = 0; at < len; at += 3) {
    uint8_t three[3] = {0};
    size_t count = MIN(len - at, 3);
    memcpy(three, bytes + at, count);
    uint32_t bits = (uint32_t)three[0] << 16 | (uint32_t)three[1] << 8 | three[2];

    char four[] = "====";
    for (size_t i = 0; i <= count; i++)
      four[i] = letters[bits >> (18 - 6 * i) & 0x3F];
    buf_add(out, four, 4);
  }
}

// ---- Questions ----

bool equals(const char *a, const char *b) {
  return strcmp(a, b) == 0;
}

bool starts_with(const char *text, const char *prefix) {
  return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool starts_with_nocase(const char *text, const char *prefix) {
  return strncasecmp(text, prefix, strlen(prefix)) == 0;
}

// Returns the last `len` bytes of a text, or all of a shorter one.
static const char *tail_of(const char *text, size_t len) {
  size_t whole = strlen(text);
  return text + whole - MIN(len, whole);
}

bool ends_with(const char *text, const char *suffix) {
  return strcmp(tail_of(text, strlen(suffix)), suffix) == 0;
}

bool ends_with_nocase(const char *text, const char *suffix) {
  return strcasecmp(tail_of(text, strlen(suffix)), suffix) == 0;
}

bool is_listed(const char *word, size_t len, const char *words, Comparison *compare) {
  for (; words && *words; words = next_word(words, " "))
    if (strcspn(words, " ") == len && compare(word, words, len) == 0)
      return true;
  return false;
}

bool is_one_of_nocase(const char *word, const char *words) {
  return is_listed(word, strlen(word), words, strncasecmp);
}

// A capital may start a word too, as in "RequestsPerDay".
static bool parts_words(char before, char after) {
  return !isalpha((uint8_t)before) || !isalpha((uint8_t)after) ||
         (islower((uint8_t)before) && isupper((uint8_t)after));
}

static bool find_phrase(const char *text, const char *phrases, bool as_words) {
  Arena arena = {0};
  List list = split(&arena, phrases, "|");
  bool found = false;
  EACH_TEXT (phrase, &list) {
    size_t len = strlen(phrase);
    for (const char *at = strcasestr(text, phrase); at && !found; at = strcasestr(at + 1, phrase))
      found = !as_words ||
              ((at == text || parts_words(at[-1], *at)) && parts_words(at[len - 1], at[len]));
  }
  arena_free(&arena);
  return found;
}

bool mentions_nocase(const char *text, const char *phrases) {
  return find_phrase(text, phrases, false);
}

bool has_words_nocase(const char *text, const char *phrases) {
  return find_phrase(text, phrases, true);
}

bool is_in(char c, const char *set) {
  return c != '\0' && strchr(set, c);
}

bool is_in_ranges(uint32_t code, const uint_least32_t *ranges) {
  for (; *ranges; ranges += 2)
    if (code >= ranges[0] && code <= ranges[1])
      return true;
  return false;
}

bool is_made_of(const char *text, const char *set) {
  return text[strspn(text, set)] == '\0';
}

bool is_blank(const char *text) {
  return is_made_of(text, SPACES);
}

bool is_visible_ascii(const char *text) {
  while (*text > ' ' && *text < 0x7F)
    text++;
  return *text == '\0';
}

// ---- Cutting and joining ----

const char *or_else(const char *text, const char *fallback) {
  return text && *text ? text : fallback;
}

const char *next_line(const char *line) {
  line += strcspn(line, "\n");
  return *line ? line + 1 : line;
}

const char *next_word(const char *text, const char *separators) {
  text += strcspn(text, separators);
  return text + strspn(text, separators);
}

size_t line_length(const char *bytes, size_t len) {
  const char *newline = memchr(bytes, '\n', len);
  return newline ? (size_t)(newline + 1 - bytes) : len;
}

size_t count_lines(const char *text) {
  size_t count = 0;
  for (const char *line = text; *line; line = next_line(line))
    count++;
  return count;
}

const char *trim(Arena *arena, const char *text) {
  text += strspn(text, SPACES);
  size_t len = strlen(text);
  while (len && is_in(text[len - 1], SPACES))
    len--;
  return arena_copy(arena, text, len);
}

char *text_until(Arena *arena, const char *text, const char *stops) {
  return arena_copy(arena, text, strcspn(text, stops));
}

uint64_t hash_text(uint64_t seed, const char *text) {
  return hash_bytes(seed, text, strlen(text));
}

List split(Arena *arena, const char *text, const char *separators) {
  List pieces = {0};
  for (text += strspn(text, separators); *text; text = next_word(text, separators))
    list_add(arena, &pieces, text_until(arena, text, separators));
  return pieces;
}

char *join(Arena *arena, const List *list, const char *separator) {
  Buf text = {0};
  for (size_t i = 0; i < list->count; i++) {
    if (i > 0)
      buf_puts(&text, separator);
    buf_puts(&text, list->items[i]);
  }
  return arena_take(arena, &text);
}

char *legal_name(Arena *arena, const char *name, const char *allowed, char filler) {
  char *copy = arena_text(arena, name);
  for (char *c = copy; *c; c++)
    if (!is_in(*c, allowed))
      *c = filler;
  return copy;
}

char *lower_case(Arena *arena, const char *text) {
  char *copy = arena_text(arena, text);
  for (char *c = copy; *c; c++)
    *c = (char)tolower((uint8_t)*c);
  return copy;
}

char *replaced(Arena *arena, const char *text, const char *old, const char *new) {
  Buf *copy = buf_of(arena, text);
  buf_replace(copy, old, new);
  return copy->data;
}

// Of a run of white space, only the last byte before a word is kept.
void squeeze(Buf *text) {
  size_t len = 0;
  EACH_IN (const char, byte, text->data, text->len) {
    if ((uint8_t)*byte > ' ')
      text->data[len++] = *byte;
    else if (len && (uint8_t)byte[1] > ' ')
      text->data[len++] = ' ';
  }
  buf_cut(text, len);
}

void shorten(Buf *text, size_t most) {
  // No mask would find half a key.
  if (text->len > most)
    mask_keys(text);
  if (text->len <= most)
    return;
  size_t kept = most > 3 ? utf8_floor(text->data, most - 3) : 0;
  buf_cut(text, kept);
  buf_separate(text, "...");
}

List api_keys;

void mask_secrets(Buf *text, const List *secrets) {
  EACH_TEXT (secret, secrets)
    buf_replace(text, secret, KEY_MASK);
}

void mask_keys(Buf *text) {
  mask_secrets(text, &api_keys);
}

const char *summarize(Arena *arena, const char *text, size_t most) {
  Buf *summary = buf_of(arena, text);
  mask_keys(summary);
  squeeze(summary);
  shorten(summary, most);
  return summary->data;
}

// ---- Printing ----

void make_printable(Buf *text) {
  mask_keys(text);
  buf_replace(text, "\r\n", "\n");
  recode(text, true);
}

bool write_masked(int fd, Buf *text) {
  mask_keys(text);
  return write_all(fd, text->data, text->len);
}

void print_safely(int fd, const char *format, ...) {
  Buf text = {0};
  va_list args;
  va_start(args, format);
  buf_vprintf(&text, format, args);
  va_end(args);

  make_printable(&text);
  write_all(fd, text.data, text.len);
  buf_free(&text);
}

void warning(const char *format, ...) {
  Buf text = {0};
  va_list args;
  va_start(args, format);
  buf_vprintf(&text, format, args);
  va_end(args);

  if (foreground.clear)
    foreground.clear();
  buf_replace(&text, "\n", " ");
  print_safely(STDERR_FILENO, "mote: %s\n", text.data);
  buf_free(&text);
}
