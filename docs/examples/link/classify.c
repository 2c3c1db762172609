// Classifies the images in images.npy with a model that is linked in. It allocates nothing.
#include <stdio.h>

#include "digits.h" // from: cairn compile digits.onnx --name digits --dim batch=1..16 --emit object

static _Alignas(CAIRN_ALIGNMENT) char arena[DIGITS_ARENA_SIZE];
static float images[16][8][8], odds[16][10];
static int64_t digits[16];

int main(void) {
  FILE *file = fopen("images.npy", "rb");
  if (!file || fseek(file, 128, SEEK_SET) != 0) return 1; // past NumPy's header
  int64_t count = (int64_t)fread(images, sizeof *images, 16, file);
  cairn_run_context context = {.size = sizeof context, .arena = arena, .arena_size = sizeof arena};
  cairn_value input = {.tensor = {CAIRN_F32, 4, .shape = {count, 1, 8, 8}, .data = images}};
  cairn_value outputs[] = {{.tensor = {.data = digits, .capacity = sizeof digits}},
                           {.tensor = {.data = odds, .capacity = sizeof odds}}};
  int status = digits_run(&context, &input, 1, outputs, 2);
  for (int k = 0; status == CAIRN_OK && k < count; k++) printf("%d ", (int)digits[k]);
  return fclose(file) || status;
}
