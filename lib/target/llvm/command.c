#include "target/llvm/command.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

Command begin_command(Context *ctx) {
  const char *parent = getenv("TMPDIR");
  if (!parent || !*parent) parent = P_tmpdir;
  char *folder = mkdtemp((char *)arena_printf(ctx->arena, "%s/cairn-XXXXXX", parent));
  if (!folder)
    fail(ctx, NULL, "cannot make a temporary folder in '%s': %s\n  TMPDIR names another place",
         parent, strerror(errno));
  return (Command){ctx, .folder = folder};
}

void add_words(Command *command, Texts words) {
  FOR_EACH (word, words) PUSH(command->ctx->arena, command->words, word);
}

static const char *temporary_path(Command *command, const char *name) {
  const char *path = arena_printf(command->ctx->arena, "%s/%s", command->folder, name);
  PUSH(command->ctx->arena, command->files, path);
  return path;
}

void write_input(Command *command, const char *name, const void *bytes, size_t size) {
  if (command->ctx->failed) return;
  const char *path = temporary_path(command, name);
  FILE *file = fopen(path, "we");
  bool written = file && fwrite(bytes, 1, size, file) == size;
  if ((file && fclose(file) != 0) || !written)
    fail(command->ctx, NULL, "cannot write '%s': %s", path, strerror(errno));
}

void add_file(Command *command, const char *name, const void *bytes, size_t size) {
  write_input(command, name, bytes, size);
  add_words(command, WORDS(name));
}

const char *run_command(Command *command, const char *program, const char *title,
                        const char *advice) {
  Context *ctx = command->ctx;
  if (ctx->failed) return NULL;
  const char *log = temporary_path(command, "log"), *output = temporary_path(command, "out");
  add_words(command, WORDS(NULL));
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  pid_t child;
  int status = 0;
  int error =
      posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log, O_WRONLY | O_CREAT, 0600);
  if (!error) error = posix_spawn_file_actions_addchdir_np(&actions, command->folder);
  if (!error)
    error =
        posix_spawnp(&child, program, &actions, NULL, (char *const *)command->words.items, environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error == ENOMEM) escape(NULL);
  if (error) {
    fail(ctx, NULL, "cannot run %s %s: %s\n  %s", title, program, strerror(error), advice);
    return NULL;
  }
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  if (status == 0) return output;
  const Blob *said = blob_map_file(ctx, log);
  int length = said && said->size ? (int)(said->size < 1024 ? said->size - 1 : 1024) : 0;
  fail(ctx, NULL, "%s failed in %s: %.*s", title, command->folder, length,
       length ? (const char *)said->bytes : "");
  return NULL;
}

void end_command(void *data) {
  const Command *command = data;
  FOR_EACH (path, command->files) unlink(path);
  if (command->folder) rmdir(command->folder);
}
