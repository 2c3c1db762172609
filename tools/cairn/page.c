#include "page.h"

#include <stdlib.h>
#include <string.h>

#include "files.h"
#include "label.h"
#include "page.html.text"

static const char place_of_facts[] = "FACTS_GO_HERE";

/// The page evaluates the stored plan itself.
static void add_plan(Json facts, const cairn_description *description) {
  char *digits = calloc(description->plan_size + 1, 2);
  for (size_t k = 0; digits && k < description->plan_size; k++)
    (void)snprintf(digits + 2 * k, 3, "%02x", ((const unsigned char *)description->plan)[k]);
  json_text(facts, "plan", digits ? digits : "");
  *facts.failed |= !digits;
  free(digits);
}

static bool fits_model(const cJSON *rows, const cairn_description *description) {
  const cJSON *row;
  cJSON_ArrayForEach(row, rows) {
    double position = cJSON_GetNumberValue(cJSON_GetObjectItem(row, "position"));
    const char *name = cJSON_GetStringValue(cJSON_GetObjectItem(row, "name"));
    if (!(position >= 0 && position < description->kernel_count) || !name ||
        strcmp(name, description->kernels[(int)position].name) != 0)
      return false;
  }
  return cJSON_IsArray(rows);
}

static bool add_timings(Json facts, const char *path, const cairn_description *description,
                        Problem *problem) {
  Contents contents;
  bool ok = contents_read(&contents, path, problem);
  cJSON *timings =
      ok ? cJSON_ParseWithLength((const char *)contents.bytes.start, contents.bytes.size) : NULL;
  contents_release(&contents);
  if (ok && fits_model(cJSON_GetObjectItem(timings, "kernels"), description) &&
      cJSON_AddItemToObjectCS(facts.node, "timings", timings))
    return true;
  cJSON_Delete(timings);
  if (ok) refuse(problem, "it is not what `cairn bench --profile --json` prints for this model");
  return prepend(problem, "cannot use the timings in '%s': ", label(path).text);
}

/// With every `<` escaped, no name can end the script that holds it.
static bool write_html(FILE *file, const void *facts, Problem *problem) {
  (void)problem;
  const char *place = strstr(page_html_text, place_of_facts);
  fwrite(page_html_text, 1, (size_t)(place - page_html_text), file);
  for (const char *at = facts; *at; at++) {
    if (*at == '<')
      fputs("\\u003c", file);
    else
      fputc(*at, file);
  }
  fputs(place + strlen(place_of_facts), file);
  return true;
}

bool write_page(const char *path, Json facts, const cairn_description *description,
                const char *timings, Problem *problem) {
  add_plan(facts, description);
  bool ok = !timings || add_timings(facts, timings, description, problem);
  char *text = ok && !*facts.failed ? cJSON_PrintUnformatted(facts.node) : NULL;
  cJSON_Delete(facts.node);
  ok = ok && (text || out_of_memory(problem)) && write_file(path, write_html, text, problem);
  cJSON_free(text);
  return ok;
}
