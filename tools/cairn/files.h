// Reading whole files, and writing several so that all of them appear or none.
#pragma once

#include <signal.h>

#include "formats/formats.h"

typedef struct Contents {
  Bytes bytes;
  bool is_mapped;
} Contents;

/// Takes a pipe too. The message does not name the file.
bool contents_read(Contents *contents, const char *path, Problem *problem);
void contents_release(Contents *contents);

bool is_folder(const char *path);
bool is_same_file(const char *a, const char *b);
/// The caller frees it. NULL if there is no memory.
char *join_path(const char *folder, const char *name);

typedef struct StagedFile {
  char *path, *temporary;
} StagedFile;

/// Files that wait in their folder under temporary names.
typedef struct Staging {
  char *folder;
  int folders_made; // how many of the folder and its parents were created
  StagedFile *files;
  int count;
  sigset_t signals; // the mask before it began. An interrupt waits until it has ended
} Staging;

/// Writes one file's bytes. Errors of the stream itself are left to the caller.
typedef bool FileWriter(FILE *file, const void *data, Problem *problem);

/// Creates the folder and its parents. End the staging even after a failure.
bool staging_begin(Staging *staging, const char *folder, Problem *problem);
bool staging_has(const Staging *staging, const char *name);
bool staging_add(Staging *staging, const char *name, FileWriter *write, const void *data,
                 Problem *problem);
/// Gives the files their names.
bool staging_commit(Staging *staging, Problem *problem);
/// Removes whatever was not committed.
void staging_end(Staging *staging);

/// Stages and commits one file.
bool write_file(const char *path, FileWriter *write, const void *data, Problem *problem);
