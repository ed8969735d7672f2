#pragma once

#pragma GCC visibility push(hidden)

/// All but the last two are the values of `Use` in job/reads.py.
constexpr char Read = 'r', Look = 's', List = 'l', Write = 'w', Append = 'a', Start = 'x',
               Match = 'g', Variable = 'v';

/// Nothing is noted while it is null.
extern const char *logPath;

/// Appends a record: the letter, the thread's id, a space, the absolute path and a zero byte.
/// `folder` is a descriptor or AT_FDCWD. For a variable, `path` is its name.
void note(char use, long folder, const char *path);

#pragma GCC visibility pop
