// Cuts a text into words, and brings the forms of a word together.
#include "ranking.h"

enum { STEM_LETTERS = 6 };

// ---- Letters ----

// These are Thai, kana, Chinese characters, and Korean, which joins its particles to its words.
static bool needs_no_spaces(uint32_t code) {
  return is_in_ranges(code, U"\u0E00\u0E7F\u3040\u9FFF\uAC00\uFAFF");
}

// ---- Words ----

// Returns an ASCII letter in lower case or a digit, and 0 for any other byte.
static inline char fold_ascii(char c) {
  char lower = (char)(c | 0x20);
  if ((lower >= 'a' && lower <= 'z') || (c >= '0' && c <= '9'))
    return lower;
  return '\0';
}

// Returns the size of the letter at `at` if it is one beyond ASCII, and else 0.
static inline size_t decode_letter(const char *at, uint32_t *code) {
  size_t size = (uint8_t)*at < 0x80 ? 1 : utf8_decode(at, 4, code);
  return size > 1 && is_letter(*code) ? size : 0;
}

// Greek drops its accents in capitals, and most Russian texts write е for ё.
static uint32_t plain_letter(uint32_t code) {
  static const uint_least32_t marked[] = U"άέήίόύώёİ";
  for (size_t i = 0; marked[i]; i++)
    if (code == marked[i])
      return U"αεηιουωеi"[i];
  return code;
}

// Returns the length of a word without its ending.
static size_t without_ending(const char *stem, size_t len) {
  // Russian endings are made of these letters, of two bytes each. Three letters always stay.
  static const char russian[] = "аеиоуыэюяйьвмх";
  while (len > 6 && (uint8_t)stem[len - 1] >= 0x80 &&
         memmem(russian, strlen(russian), stem + len - 2, 2))
    len -= 2;

  // An English word may have two, as in "settings".
  len -= len > 3 && stem[len - 1] == 's';
  if (len > 5 && memcmp(stem + len - 3, "ing", 3) == 0)
    return len - 3;
  if (len > 4 && memcmp(stem + len - 2, "ed", 2) == 0)
    return len - 2;
  return len - (len > 3 && stem[len - 1] == 'e');
}

// Reads letters and digits. A word keeps only its first few letters, which does for endings in any
// language. One with a digit is a name, and stays whole. Ranking spends most of its time here.
static void read_word(Words *words) {
  const char *at = words->at;
  size_t len = 0;
  size_t most = STEM_LETTERS; // In bytes
  bool has_digit = false;
  for (;;) {
    for (char c = fold_ascii(*at); c; c = fold_ascii(*++at)) {
      has_digit |= c <= '9';
      words->stem[len] = c;
      len += len < LONGEST_WORD;
    }

    uint32_t code = 0;
    size_t size = decode_letter(at, &code);
    if (!size || needs_no_spaces(code))
      break;
    at += size;

    Buf letter = {0};
    utf8_encode(&letter, plain_letter(fold_case(code)));
    memcpy(words->stem + len, letter.data, letter.len);
    most += len < most ? letter.len - 1 : 0;
    len = MIN(len + letter.len, LONGEST_WORD);
    buf_free(&letter);
  }

  words->at = at;
  words->len = has_digit ? len : MIN(without_ending(words->stem, len), most);
}

// Where no spaces tell the words, every two neighbouring characters count as one.
static void read_pair(Words *words, size_t first_size) {
  uint32_t second = 0;
  size_t size = decode_letter(words->at + first_size, &second);
  words->len = first_size + (needs_no_spaces(second) ? size : 0);
  memcpy(words->stem, words->at, words->len);
  words->at += first_size;
}

bool words_next(Words *words) {
  const char *at = words->at;
  uint32_t code = 0;
  size_t size = 0;
  for (; *at && !fold_ascii(*at); at++) {
    size = decode_letter(at, &code);
    if (size)
      break;
  }

  words->start = at;
  words->at = at;
  if (size && needs_no_spaces(code))
    read_pair(words, size);
  else
    read_word(words);
  words->stem[words->len] = '\0';
  return words->len > 0;
}
