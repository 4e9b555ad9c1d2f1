// Takes a slab of a job's input from the system's cache of a file, straight before it is used.
#pragma once

#ifdef __linux__
#include <sys/uio.h>
#endif

#include "job.h"

namespace pyr {

struct NotCached {};  // Or the file is too short, or unreadable: an ordinary read tells which.

// It never waits for a disk, which is better asked for the whole block at once.
inline void read_cached([[maybe_unused]] int descriptor, [[maybe_unused]] char* to, [[maybe_unused]] i64 size,
                        [[maybe_unused]] i64 offset) {
#ifdef RWF_NOWAIT
    const iovec place{to, size_t(size)};
    if (preadv2(descriptor, &place, 1, offset, RWF_NOWAIT) == size) return;
#endif
    throw NotCached();
}

// Whole rows of the input, at the start of its room.
inline Array read_slab(const Job& job, Span zs, Span ys) {
    const File& file = job.file;
    Array slab = job.input;
    slab.box[Z] = zs, slab.box[Y] = ys;
    slab.line = slab.box[X].size() * slab.pixel, slab.plane = ys.size() * slab.line;
    const i64 together = file.line == slab.line ? ys.size() : 1;
    for (i64 z = zs.lo; z < zs.hi; ++z) {
        for (i64 y = ys.lo; y < ys.hi; y += together) {
            const i64 offset = file.offset + (z - job.input.box[Z].lo) * file.plane + (y - job.input.box[Y].lo) * file.line;
            read_cached(file.descriptor, slab.row(z, y, slab.box[X].lo).at, together * slab.line, offset);
        }
    }
    return slab;
}

}  // namespace pyr
