// Classifies one wine, whose ash was not measured. All memory is static.
#include <math.h>
#include <stdio.h>

#include "wine.h" // from: cairn compile wine.onnx --name wine --shape X=1x13 --emit c -o wine.c

static _Alignas(CAIRN_ALIGNMENT) char arena[WINE_ARENA_SIZE];
static float wine[13] = {12.4f, 1.6f, NAN, 20, 88, 2.2f, 2, 0.35f, 1.6f, 2.9f, 1.05f, 2.8f, 500};
static float odds[3];
static int64_t label, classes[3];

int main(void) {
  cairn_run_context context = {.size = sizeof context, .arena = arena, .arena_size = sizeof arena};
  cairn_value input = {.tensor = {CAIRN_F32, 2, .shape = {1, 13}, .data = wine}};
  cairn_value outputs[] = {{.tensor = {.data = &label, .capacity = sizeof label}},
                           {.tensor = {.data = odds, .capacity = sizeof odds}},
                           {.tensor = {.data = classes, .capacity = sizeof classes}}};
  if (wine_run(&context, &input, 1, outputs, 3) != CAIRN_OK) return 1;
  printf("cultivar %d\n", (int)label);
  for (int k = 0; k < 3; k++) printf("%d: %d%%\n", (int)classes[k], (int)(100 * odds[k] + 0.5f));
  return 0;
}
