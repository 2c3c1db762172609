// The runtime matches with PCRE2, and ONNX's patterns are RE2's. The two agree on most text. What
// they read differently is spelled out here, and what only PCRE2 would take is refused.
//
//   \s\v{,2}   becomes   [\t\n\f\r ]\x{b}\{,2}
#include "frontends/onnx/ops/regex.h"

#include <ctype.h>
#include <string.h>

#define DIGITS "0123456789"

typedef struct Translation {
  Node *node;
  const char *at;
  Text out;
} Translation;

static void copy(Translation *t, size_t length) {
  text_append_bytes(&t->out, t->at, length);
  t->at += length;
}

static void replace(Translation *t, size_t length, const char *text) {
  text_printf(&t->out, "%s", text);
  t->at += length;
}

static bool starts_with(const Translation *t, const char *text) {
  return !strncmp(t->at, text, strlen(text));
}

/// Or to the end of the pattern.
static void copy_through(Translation *t, const char *closing) {
  const char *end = strstr(t->at + 2, closing);
  copy(t, end ? (size_t)(end - t->at) + strlen(closing) : strlen(t->at));
}

static void refuse_part(Translation *t, int length) {
  reject(t->node, "its pattern has '%.*s', which is not in RE2's syntax", length, t->at);
}

/// RE2 has no references to groups, so any two or three octal digits are a character.
static void octal_escape(Translation *t) {
  size_t length = strspn(t->at + 1, "01234567");
  if (length > 3) length = 3;
  if (length < 2 && t->at[1] != '0') refuse_part(t, 2);
  text_printf(&t->out, "\\o{%.*s}", (int)length, t->at + 1);
  t->at += 1 + length;
}

/// Returns whether it stands for a set of characters. RE2's white space has no vertical tab.
static bool escape_sequence(Translation *t, bool in_class) {
  unsigned char c = (unsigned char)t->at[1];
  if (c == 's')
    replace(t, 2, in_class ? "\\t\\n\\f\\r\\x20" : "[\\t\\n\\f\\r ]");
  else if (c == 'S')
    replace(t, 2, in_class ? "\\S\\x{b}" : "[\\S\\x{b}]");
  else if (c == 'v')
    replace(t, 2, "\\x{b}");
  else if (isdigit(c))
    octal_escape(t);
  else if (c == 'Q' && !in_class)
    copy_through(t, "\\E");
  else if (c && strchr("pPx", c) && t->at[2] == '{')
    copy_through(t, "}");
  else if (c && (!isalpha(c) || strchr(in_class ? "adDfnpPrtwWx" : "aAbBCdDfnpPrtwWxz", c)))
    copy(t, 2);
  else
    refuse_part(t, 2);
  return c && strchr("dDpPsSwW", c);
}

/// A dash after a set is a dash, and only [:name:] gives a bracket a meaning.
static void character_class(Translation *t) {
  copy(t, t->at[1] == '^' ? 2 : 1);
  for (bool is_first = true; *t->at && (is_first || *t->at != ']') && !has_failed(t->node);
       is_first = false) {
    bool is_set = starts_with(t, "[:") && strstr(t->at + 2, ":]");
    if (is_set) {
      copy_through(t, ":]");
    } else if (*t->at == '\\') {
      is_set = escape_sequence(t, true);
    } else {
      if (strchr("[:.=", *t->at)) replace(t, 0, "\\");
      copy(t, 1);
    }
    if (is_set && *t->at == '-') replace(t, 1, "\\-");
  }
}

/// The length of *, +, ?, {n}, {n,} or {n,m}; 0 for anything else.
static size_t repetition_length(const char *at) {
  if (*at != '{') return *at && strchr("*+?", *at);
  size_t length = 1 + strspn(at + 1, DIGITS);
  if (length > 1 && at[length] == ',') length += 1 + strspn(at + length + 1, DIGITS);
  return length > 1 && at[length] == '}' ? length + 1 : 0;
}

static void repetition(Translation *t) {
  size_t length = repetition_length(t->at);
  length += t->at[length] == '?';
  size_t second = repetition_length(t->at + length);
  if (second) refuse_part(t, (int)(length + second));
  copy(t, length);
}

/// After "(?" come flags or a name.
static void group(Translation *t) {
  size_t length = 2 + strspn(t->at + 2, "imsU-");
  bool has_flags = t->at[length] == ':' || t->at[length] == ')';
  bool has_name = starts_with(t, "(?P<") || (t->at[2] == '<' && t->at[3] != '=' && t->at[3] != '!');
  if (!has_flags && !has_name) refuse_part(t, (int)length + 1);
  copy(t, 2);
}

const char *translate_regex(Node *node, const char *pattern) {
  Translation t = {node, pattern, {.arena = node->b->ctx->arena}};
  while (*t.at && !has_failed(node)) {
    if (*t.at == '\\')
      escape_sequence(&t, false);
    else if (*t.at == '[')
      character_class(&t);
    else if (repetition_length(t.at))
      repetition(&t);
    else if (*t.at == '{')
      replace(&t, 1, "\\{");
    else if (starts_with(&t, "(?"))
      group(&t);
    else if (starts_with(&t, "(*"))
      refuse_part(&t, 2);
    else
      copy(&t, 1);
  }
  return text_string(&t.out);
}
