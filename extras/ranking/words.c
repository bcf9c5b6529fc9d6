// Cuts a text into words, and brings the forms of a word together.
//
// The static build has no locale, so the few facts about scripts that this needs are listed here.
#include "ranking.h"

enum { STEM_LETTERS = 6 };

// ---- Letters ----

static bool is_between(uint32_t code, uint32_t first, uint32_t last) {
  return code >= first && code <= last;
}

// `ranges` holds the first and the last character of each range.
static bool is_in_ranges(uint32_t code, const uint_least32_t *ranges) {
  for (; *ranges; ranges += 2)
    if (is_between(code, ranges[0], ranges[1]))
      return true;
  return false;
}

// Outside ASCII, all is a letter but the main blocks of punctuation, symbols and emoji.
static bool is_letter(uint32_t code) {
  return code >= 0xC0 &&
         !is_in_ranges(code, U"××÷÷،؟।॥\u2000\u303F・・\uFE00／：＠\uFFF0\U0001FFFF");
}

// These are Thai, kana, Chinese characters, and Korean, which joins its particles to its words.
static bool needs_no_spaces(uint32_t code) {
  return is_in_ranges(code, U"\u0E00\u0E7F\u3040\u9FFF\uAC00\uFAFF");
}

static uint32_t fold_case(uint32_t code) {
  // Greek drops its accents in capitals, so they are dropped here too.
  static const uint_least32_t irregular[] = U"ΆΈΉΊΌΎΏάέήίόύώςİŸ";
  for (size_t i = 0; irregular[i]; i++)
    if (code == irregular[i])
      return U"αεηιουωαεηιουωσiÿ"[i];

  if (is_in_ranges(code, U"ÀÞΑΫАЯ"))
    return code + 32;
  if (is_in_ranges(code, U"ЀЏ"))
    return code + 80;

  // In these ranges each capital stands just before its small letter.
  if (is_in_ranges(code, U"ĹňŹžƯư"))
    return code + code % 2;
  return is_in_ranges(code, U"ĀŷƠơȀȟѠԯḀỿ") ? code | 1 : code;
}

// ---- Words ----

static void add_letter(Words *words, uint32_t code) {
  Buf letter = {0};
  utf8_encode(&letter, code);
  memcpy(words->stem + words->len, letter.data, letter.len);
  words->len += letter.len;
  buf_free(&letter);
}

static void strip_ending(Words *words, const char *ending) {
  size_t len = strlen(ending);
  if (words->len > len + 2 && memcmp(words->stem + words->len - len, ending, len) == 0)
    words->len -= len;
}

// Where no spaces tell the words, every two neighbouring characters count as one.
static void read_pair(Words *words, size_t first_size) {
  uint32_t second;
  size_t size = utf8_decode(words->at + first_size, 4, &second);
  words->len = first_size + (needs_no_spaces(second) ? size : 0);
  memcpy(words->stem, words->at, words->len);
  words->at += first_size;
}

// Reads letters and digits. A word keeps only its first few letters, which does for endings in any
// language. One with a digit is a name, and stays whole.
static void read_word(Words *words) {
  size_t letters = 0;
  size_t most = LONGEST_WORD;
  bool has_digit = false;
  for (;;) {
    uint32_t code = (uint8_t)*words->at;
    size_t size = code < 0x80 ? 1 : utf8_decode(words->at, 4, &code);
    bool is_digit = is_between(code, '0', '9');
    bool is_ascii = is_digit || is_between(code | 0x20, 'a', 'z');
    if (!is_ascii && (!is_letter(code) || size == 1 || needs_no_spaces(code)))
      break;

    words->at += size;
    has_digit |= is_digit;
    if (words->len >= LONGEST_WORD)
      continue;
    if (is_ascii)
      words->stem[words->len++] = (char)(code | 0x20);
    else
      add_letter(words, fold_case(code));
    if (++letters == STEM_LETTERS)
      most = words->len;
  }

  if (has_digit)
    return;
  strip_ending(words, "s");
  strip_ending(words, "ing");
  strip_ending(words, "ed");
  strip_ending(words, "e");
  words->len = MIN(words->len, most);
}

bool words_next(Words *words) {
  words->len = 0;
  while (*words->at && !words->len) {
    uint32_t code = (uint8_t)*words->at;
    size_t size = code < 0x80 ? 1 : utf8_decode(words->at, 4, &code);
    words->start = words->at;
    if (size > 1 && is_letter(code) && needs_no_spaces(code))
      read_pair(words, size);
    else if (size > 1 ? is_letter(code)
                      : is_between(code | 0x20, 'a', 'z') || is_between(code, '0', '9'))
      read_word(words);
    else
      words->at += size;
  }

  words->stem[words->len] = '\0';
  return words->len > 0;
}
