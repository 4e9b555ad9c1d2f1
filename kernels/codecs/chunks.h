// A strided block on a grid of chunks, and the copies between it and one chunk's contiguous bytes.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "prefetch.h"

namespace pyr {

using i64 = std::int64_t;
using u8 = std::uint8_t;

constexpr int MOST_AXES = 16;
constexpr i64 CACHE_LINE = 64, SHORT_RUN = 512;

// Fills `size` bytes with copies of one value.
inline void repeat(const u8* value, i64 item, u8* to, i64 size) {
    std::memcpy(to, value, item);
    for (i64 done = item; done < size; done *= 2) std::memcpy(to + done, to, std::min(done, size - done));
}

// The last three axes are rows, columns and lanes.
struct Grid {
    u8* data;
    int rank;
    i64 item;        // Bytes of one value.
    const u8* fill;  // The value outside the block, and of a chunk that is left out.
    i64 shape[MOST_AXES], strides[MOST_AXES];  // Of the block.
    i64 chunk[MOST_AXES];
    i64 start[MOST_AXES];  // Where the block begins in its first chunk.

    i64 along(int axis) const { return (start[axis] + shape[axis] + chunk[axis] - 1) / chunk[axis]; }
    i64 lanes() const { return chunk[rank - 1]; }
    i64 row_bytes() const { return chunk[rank - 2] * lanes() * item; }

    i64 count() const {
        i64 total = 1;
        for (int axis = 0; axis < rank; ++axis) total *= along(axis);
        return total;
    }

    i64 chunk_bytes() const {
        i64 total = item;
        for (int axis = 0; axis < rank; ++axis) total *= chunk[axis];
        return total;
    }
};

// What one chunk and the block have in common.
class Overlap {
public:
    i64 top = 0;      // The chunk's first row, counted from that of the first chunk.
    i64 columns = 0;  // How many of its columns lie in the block.

    // Chunks are numbered in C order.
    Overlap(const Grid& grid, i64 number) : grid_(grid), in_block_(grid.data), run_(grid.item) {
        i64 step = grid.item;
        for (int axis = grid.rank - 1; axis >= 0; --axis) {
            const i64 first = number % grid.along(axis) * grid.chunk[axis], start = grid.start[axis];
            const i64 from = std::max(first, start);
            const i64 length = std::min(first + grid.chunk[axis], start + grid.shape[axis]) - from;
            if (axis == grid.rank - 2) columns = length;
            if (axis == grid.rank - 3) top = first;
            in_block_ += (from - start) * grid.strides[axis];
            in_chunk_ += (from - first) * step;
            add({length, grid.strides[axis], step});
            step *= grid.chunk[axis];
            number /= grid.along(axis);
        }
    }

    // The chunk's first `size` bytes where they lie in the block, if they do so in one run. Else null.
    u8* in_place(i64 size) const { return !rank_ && !in_chunk_ && run_ == size ? in_block_ : nullptr; }

    // Fills a chunk of `size` bytes, padded with the fill value.
    void cut(u8* chunk, i64 size) const {
        i64 inside = run_;
        for (int k = 0; k < rank_; ++k) inside *= axes_[k].length;
        if (inside < size) repeat(grid_.fill, grid_.item, chunk, size);
        copy<true>(rank_ - 1, in_block_, chunk + in_chunk_);
    }

    void paste(const u8* chunk) const { copy<false>(rank_ - 1, in_block_, const_cast<u8*>(chunk) + in_chunk_); }

    // Sets the block's part to the fill value.
    void clear() const { clear(rank_ - 1, in_block_); }

private:
    struct Axis {
        i64 length, in_block, in_chunk;  // The latter two are strides.
    };

    // Axes come fastest first, and are joined wherever both sides allow it.
    void add(Axis axis) {
        if (axis.length == 1) return;
        Axis* last = rank_ ? &axes_[rank_ - 1] : nullptr;
        if (!last && axis.in_block == run_ && axis.in_chunk == run_)
            run_ *= axis.length;
        else if (last && axis.in_block == last->length * last->in_block && axis.in_chunk == last->length * last->in_chunk)
            last->length *= axis.length;
        else
            axes_[rank_++] = axis;
    }

    template <bool CUT>
    void copy(int k, u8* block, u8* chunk) const {
        if (k > 0) {
            for (i64 i = 0; i < axes_[k].length; ++i)
                copy<CUT>(k - 1, block + i * axes_[k].in_block, chunk + i * axes_[k].in_chunk);
            return;
        }
        const Axis axis = k < 0 ? Axis{1, 0, 0} : axes_[0];
        switch (run_) {
            case 1: return runs<CUT, 1>(axis, block, chunk);
            case 2: return runs<CUT, 2>(axis, block, chunk);
            case 4: return runs<CUT, 4>(axis, block, chunk);
            case 8: return runs<CUT, 8>(axis, block, chunk);
            default: return runs<CUT, 0>(axis, block, chunk);
        }
    }

    // The processor does not foresee short rows, so those of the next plane are asked for meanwhile.
    template <bool CUT, int FIXED>
    void runs(const Axis axis, u8* block, u8* chunk) const {
        const i64 size = FIXED ? FIXED : run_;
        const bool is_short = rank_ > 1 && CACHE_LINE <= size && size <= SHORT_RUN;
        for (i64 i = 0; i < axis.length; ++i, block += axis.in_block, chunk += axis.in_chunk) {
            for (i64 at = 0; is_short && at < size; at += CACHE_LINE) prefetch(block + axes_[1].in_block + at);
            CUT ? std::memcpy(chunk, block, size) : std::memcpy(block, chunk, size);
        }
    }

    void clear(int k, u8* block) const {
        if (k < 0) return repeat(grid_.fill, grid_.item, block, run_);
        for (i64 i = 0; i < axes_[k].length; ++i) clear(k - 1, block + i * axes_[k].in_block);
    }

    const Grid& grid_;
    u8* in_block_;
    i64 in_chunk_ = 0;
    i64 run_;  // Bytes that are contiguous on both sides.
    int rank_ = 0;
    Axis axes_[MOST_AXES];
};

}  // namespace pyr
