// The static build has no locale, so the few facts about scripts that mote needs are listed here.
#include "shared.h"

// Outside ASCII, all is a letter but the main blocks of punctuation, symbols and emoji.
bool is_letter(uint32_t code) {
  return code >= 0xC0 &&
         !is_in_ranges(code, U"××÷÷،؟।॥\u2000\u303F・・\uFE00／：＠\uFFF0\U0001FFFF");
}

uint32_t fold_case(uint32_t code) {
  static const uint_least32_t irregular[] = U"ΆΈΉΊΌΎΏςŸ";
  for (size_t i = 0; irregular[i]; i++)
    if (code == irregular[i])
      return U"άέήίόύώσÿ"[i];

  if (is_in_ranges(code, U"AZÀÖØÞΑΫАЯ"))
    return code + 32;
  if (is_in_ranges(code, U"ЀЏ"))
    return code + 80;

  // In these ranges each capital stands just before its small letter.
  if (is_in_ranges(code, U"ĹňŹžƯưӁӎ"))
    return code + code % 2;
  return is_in_ranges(code, U"ĀįĲŷƠơȀȟѠҁҊҿӐԯḀẕẠỿ") ? code | 1 : code;
}
