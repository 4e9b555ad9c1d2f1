// One stage applied to one box, as plain data. engines/cpu/sweeps.py makes it.
#pragma once

#include <stddef.h>

#include "values.h"

namespace pyr {

enum Type : i32 { U8, U16, U32, U64, I8, I16, I32, I64, F16, F32, F64, WIDE, VOXELS };
enum class Family : i32 { BLEND, TALLY, NEAREST, MIN, MAX, MEDIAN, MODE };
enum { Z, Y, X };

PYR_FN i64 size_of(Type type) { return type < F16 ? 1 << type % 4 : 2 << (type - F16); }
PYR_FN i64 least(i64 a, i64 b) { return a < b ? a : b; }
PYR_FN i64 most(i64 a, i64 b) { return a < b ? b : a; }

struct Span {
    i64 lo, hi;
    PYR_FN i64 size() const { return hi - lo; }
    PYR_FN bool holds(i64 i) const { return lo <= i && i < hi; }
    PYR_FN bool holds(Span other) const { return lo <= other.lo && other.hi <= hi; }
};

// A run of cells along x, lanes interleaved. Each part is `gap` bytes after the one before.
struct Row {
    char* at;
    i64 gap;
    PYR_FN Row operator+(i64 bytes) const { return {at + bytes, gap}; }
    template <class T> PYR_FN T* part(int k) const { return reinterpret_cast<T*>(at + k * gap); }
};

// Holds `box` of the whole image. `data` is null if there is no such array.
struct Array {
    char* data;
    const char* end;  // of the memory that may be read
    Span box[3];
    i64 gap, plane, line, pixel;  // strides in bytes

    PYR_FN Row row(i64 z, i64 y, i64 x) const {
        return {data + (z - box[Z].lo) * plane + (y - box[Y].lo) * line + (x - box[X].lo) * pixel, gap};
    }
};

// What one output draws on along one axis. If the outside has weight, it is one more tap, after the others.
struct Taps {
    i64 start, count, peak;
    i64 outside;  // 0 if it has no weight; in a pick, its number of voxels
    const void* weights;
    const void* soft;
    Span tent;  // the taps inside that have soft weight lie within these
    PYR_FN i64 total() const { return count + (outside != 0); }
};

struct Table {
    struct Entry {
        i64 start, count, peak, outside;
        Span tent;
    };
    const Entry* entries;  // null if the axis is not filtered
    const char* weights;   // for each entry its weights and then, under SHARP, its soft ones
    i64 line, soft;        // bytes from entry to entry, and from weights to soft weights
    i64 first;             // the output that entry 0 describes
    i64 pairs;             // outputs below this take inputs 2i and 2i + 1 equally; those below `first` have no entry
    i64 widest;

    PYR_FN explicit operator bool() const { return entries; }
    PYR_FN Taps operator[](i64 i) const {
        if (!entries) return {i, 1, 0, 0, nullptr, nullptr, {0, 1}};
        const i64 k = most(i - first, 0);
        const Entry& e = entries[k];
        return {i < first ? 2 * i : e.start, e.count, e.peak, e.outside, weights + k * line, weights + k * line + soft, e.tent};
    }
};

// Axis.divisors: output i averages the voxels from `start + i * size`, those within `inside` only.
struct Divisors {
    i64 start, size;
    Span inside;
    PYR_FN i64 operator[](i64 i) const {
        const i64 lo = start + i * size;
        return most(least(lo + size, inside.hi) - most(lo, inside.lo), 0);
    }
};

// All that depends on the stage alone.
struct Recipe {
    Family family;
    u32 flags;
    Type source, result, reads, cell;
    i32 parts, halving;
    Divisors divisors[3];
    Params params;
    Params along[3];  // as each axis sees them: the outside stands for more voxels once others are folded
};

// Where the voxels of an input's box lie in a file.
struct File {
    int descriptor;
    i64 offset, plane, line;  // in bytes; `offset` is that of the first voxel
};

struct Job {
    Recipe recipe;
    Table tables[3];
    Span box[3];
    Array input, cells, result;
    bool is_unread;  // If so, this is a halving, and `input` is only contiguous room for what lies in `file`.
    File file;

    PYR_FN i64 lanes() const { return recipe.params.lanes; }
    PYR_FN i64 cell_pixel() const { return lanes() * size_of(recipe.cell); }
};

}  // namespace pyr
