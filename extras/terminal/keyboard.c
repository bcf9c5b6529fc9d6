// Turns the bytes that a terminal sends into key presses, however they are cut into pieces.
//
// A press is one character or one escape sequence. The terminal puts marks around a paste, and all
// that stands between them is text, so a pasted line break sends nothing.
#include "terminal.h"

#define ESC "\033"
#define CTRL_C '\003'

// Spaces separate the sequences of one key. A control key is in octal, from \001 for Ctrl-A.
static const char *const sequences[] = {
    [PRESS_LEFT] = "\002 \033[D \033OD",
    [PRESS_RIGHT] = "\006 \033[C \033OC",
    [PRESS_WORD_LEFT] = "\033b \033[1;5D \033[1;3D",
    [PRESS_WORD_RIGHT] = "\033f \033[1;5C \033[1;3C",
    [PRESS_HOME] = "\001 \033[H \033OH \033[1~ \033[7~",
    [PRESS_END] = "\005 \033[F \033OF \033[4~ \033[8~",
    [PRESS_UP] = "\020 \033[A \033OA",
    [PRESS_DOWN] = "\016 \033[B \033OB",
    [PRESS_BACKSPACE] = "\b \177",
    [PRESS_DELETE] = "\033[3~",
    [PRESS_CUT_TO_HOME] = "\025",
    [PRESS_CUT_TO_END] = "\013",
    [PRESS_CUT_TO_SPACE] = "\027",
    [PRESS_CUT_WORD_LEFT] = "\033\b \033\177",
    [PRESS_CUT_WORD_RIGHT] = "\033d",
    [PRESS_YANK] = "\031",
    [PRESS_NEWLINE] = "\033\r \033\n \033[13;2u \033[27;2;13~",
    [PRESS_ENTER] = "\r \n",
    [PRESS_TAB] = "\t",
    [PRESS_BACK_TAB] = "\033[Z",
    [PRESS_ESCAPE] = "\033",
    [PRESS_INTERRUPT] = "\003",
    [PRESS_END_OF_FILE] = "\004",
    [PRESS_CLEAR] = "\014",
    [PRESS_SUSPEND] = "\032",
    [PRESS_QUIT] = "\034",
};

void keyboard_feed(Keyboard *keyboard, const char *bytes, size_t len) {
  buf_drop(&keyboard->bytes, keyboard->used);
  keyboard->used = 0;
  buf_add(&keyboard->bytes, bytes, len);
}

// ---- Where a press ends. Each of these returns its length, or 0 if more must come. ----

static bool is_between(char c, int low, int high) {
  return (uint8_t)c >= low && (uint8_t)c <= high;
}

// A string, such as a link or a terminal's reply, ends with BEL or `ESC \`. The latter is left to
// be read as a sequence of its own. A line's end also ends it, so that a broken one hides little.
static size_t measure_string(const char *bytes, size_t len) {
  size_t at = 2 + strcspn(bytes + 2, "\a\r\n\003" ESC);
  if (at == len)
    return 0;
  return bytes[at] == '\a' ? at + 1 : at;
}

// Reads Alt and a key, as `ESC b`, or a sequence with parameters and a final byte, as `ESC [1;5D`.
static size_t measure_escape(const char *bytes, size_t len, bool is_pasting) {
  if (len == 1)
    return 0;

  if (is_in(bytes[1], "]P_^X"))
    return measure_string(bytes, len);

  bool has_parameters = bytes[1] == '[' || (bytes[1] == 'O' && !is_pasting);
  if (!has_parameters && !is_pasting)
    return is_between(bytes[1], ' ', 0x7F) || is_in(bytes[1], "\b\r\n") ? 2 : 1;

  // Any other sequence is like `ESC ( B`.
  char first_final = has_parameters ? '@' : '0';
  size_t at = has_parameters ? 2 : 1;
  while (at < len && is_between(bytes[at], ' ', first_final - 1))
    at++;
  if (at == len)
    return 0;
  return is_between(bytes[at], first_final, '~') ? at + 1 : at;
}

static size_t measure_character(const char *bytes, size_t len) {
  uint32_t code;
  size_t size = utf8_decode(bytes, len, &code);

  // It may be unfinished as long as nothing but continuation bytes follow its first.
  bool may_grow = is_between(bytes[0], 0xC2, 0xF4) && len < 4 && utf8_floor(bytes, len - 1) == 0;
  return code == NOT_UTF8 && may_grow ? 0 : size;
}

// ---- What it means ----

static Press identify(const char *bytes, size_t len, bool is_pasting) {
  Press press = {.kind = PRESS_TEXT};
  bool is_control = is_between(bytes[0], 0, 0x1F) || bytes[0] == 0x7F;
  if (!is_control || (is_pasting && bytes[0] == '\t')) {
    memcpy(press.text, bytes, len);
    return press;
  }

  if (is_pasting)
    return (Press){.kind = is_in(bytes[0], "\r\n") ? PRESS_NEWLINE : PRESS_IGNORED};
  for (size_t kind = 0; kind < COUNT(sequences); kind++)
    if (is_listed(bytes, len, sequences[kind], strncmp))
      return (Press){.kind = (PressKind)kind};
  return (Press){.kind = PRESS_IGNORED};
}

bool keyboard_next(Keyboard *keyboard, bool has_paused, Press *press) {
  const char *bytes = buf_str(&keyboard->bytes) + keyboard->used;
  size_t len = keyboard->bytes.len - keyboard->used;
  if (!len)
    return false;

  // Ctrl-C and then a pause is the way out of a paste whose closing mark was lost.
  if (keyboard->is_pasting && len == 1 && bytes[0] == CTRL_C) {
    if (!has_paused)
      return false;
    keyboard->is_pasting = false;
  }

  size_t size = bytes[0] == *ESC ? measure_escape(bytes, len, keyboard->is_pasting)
                                 : measure_character(bytes, len);

  // Only a pause tells the Esc key from the start of a sequence, and Alt-P from that of a string.
  if (has_paused && !keyboard->is_pasting && bytes[0] == *ESC && len <= 2 &&
      !is_in(bytes[1], "[O") && !size)
    size = len;
  if (!size)
    return false;

  *press = identify(bytes, size, keyboard->is_pasting);
  if (keyboard->after_cr && bytes[0] == '\n')
    press->kind = PRESS_IGNORED;
  if (is_listed(bytes, size, ESC "[200~ " ESC "[201~", strncmp))
    keyboard->is_pasting = bytes[4] == '0';

  keyboard->after_cr = bytes[size - 1] == '\r';
  keyboard->used += size;
  return true;
}
