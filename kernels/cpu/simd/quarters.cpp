// Two or three halvings of an 8-bit picture from one read. Only the last level's sums leave the
// registers, so this runs at the speed of memory. It is written for 256 bits, which AVX-512 runs as well.
#include "vectors.h"

namespace pyr::PYRAMID_SET_NAME {

#if defined(__AVX2__)
namespace {

using Bytes = Vec<i8, 32>;
using Words = Vec<u16, 16>;
using Sums = Vec<i32, 8>;

// Byte i of each half of the result is byte `Index::at(i)` of the same half, or 0 where that is negative.
// In the first half, bytes are counted from LEAD.
template <class Index, int LEAD, class V, int... I> PYR_FN __m256i pick(V v, std::integer_sequence<int, I...>) {
    return _mm256_shuffle_epi8((__m256i)v, (__m256i)Bytes{i8(Index::at(I % 16) + (I < 16 && Index::at(I % 16) >= 0) * LEAD)...});
}
template <class Index, int LEAD = 0, class V> PYR_FN __m256i pick(V v) {
    return pick<Index, LEAD>(v, std::make_integer_sequence<int, 32>());
}

// Sums of 2^SHIFT voxels as means, ties to even. A multiplication rounds, since shifts would wait for the shuffles.
template <int SHIFT> PYR_FN Words means_of(Words sums) {
    return (Words)_mm256_mulhrs_epi16((__m256i)(sums + (Words)((sums & u16(1 << SHIFT)) == 0)), _mm256_set1_epi16(1 << (15 - SHIFT)));
}

// Puts each element of SIZE bytes beside that of the same lane in the next pixel.
template <int LANES, int SIZE> struct Neighbours {
    static constexpr int at(int i) {
        const int pair = i / SIZE / 2, from = ((pair / LANES * 2 + i / SIZE % 2) * LANES + pair % LANES) * SIZE + i % SIZE;
        return LANES == 3 && i >= 12 ? -1 : from;
    }
};
// Four groups of N bytes, each padded to 4, which belong to two rows in turn: eight bytes for each row.
template <int N> struct TwoRows { static constexpr int at(int i) { return i % 8 < 2 * N ? i / 8 * 4 + i % 8 / N * 8 + i % 8 % N : -1; } };
struct WithoutGaps { static constexpr int at(int i) { return i < 6 ? i : i + 2 < 16 ? i + 2 : -1; } };

// Of the first or second pair of RGBA pixels, as words: like lanes side by side, and the alpha of each.
template <int PAIR> struct Colors { static constexpr int at(int i) { return i % 2 ? -1 : 8 * PAIR + i / 2 % 2 * 4 + i / 4; } };
template <int PAIR> struct Alphas { static constexpr int at(int i) { return i % 2 ? -1 : 8 * PAIR + i / 2 % 2 * 4 + 3; } };
// From the sums of two RGBA pixels as words: one's alpha four times in 32 bits, and each's beside its colours.
template <int PIXEL> struct AlphaOf { static constexpr int at(int i) { return i % 4 < 2 ? 8 * PIXEL + 6 + i % 4 : -1; } };
struct ColorWeights { static constexpr int at(int i) { return i % 8 < 6 ? i / 8 * 8 + 6 + i % 2 : -1; } };

template <int LANES, bool WEIGHTED> struct Quarter {
    // Half a vector holds whole groups of four pixels. RGB is read from LEAD bytes before them, so both halves do.
    static constexpr int HALF = LANES == 3 ? 12 : 16, LEAD = 16 - HALF, STEP = HALF / 2, RUN = 1024, AHEAD = 768;

    static PYR_FN __m256i voxels(const char* at) { return read<__m256i>(at - LEAD); }
    static PYR_FN Words pair_sums(__m256i v) {
        return (Words)_mm256_maddubs_epi16(LANES == 1 ? v : pick<Neighbours<LANES, 1>, LEAD>(v), _mm256_set1_epi8(1));
    }
    template <int PAIR> static PYR_FN Sums weighted_sums(__m256i a, __m256i b) {
        return (Sums)_mm256_madd_epi16(pick<Colors<PAIR>>(a), pick<Alphas<PAIR>>(a)) +
               (Sums)_mm256_madd_epi16(pick<Colors<PAIR>>(b), pick<Alphas<PAIR>>(b));
    }
    static PYR_FN __m256i quotients(Sums sums, __m256i weights) {
        return _mm256_cvtps_epi32(_mm256_cvtepi32_ps((__m256i)sums) / _mm256_cvtepi32_ps(weights));
    }

    // The first level's voxels from two rows, as words. Adds their cells to `plain` and `weighted`.
    static PYR_FN __m256i halve(const char* upper, const char* lower, Words& plain, Sums& weighted) {
        const __m256i a = voxels(upper), b = voxels(lower);
        const Words sums = pair_sums(a) + pair_sums(b);
        plain += sums;
        const Words means = means_of<2>(sums);
        if constexpr (!WEIGHTED) return (__m256i)means;
        const Sums left = weighted_sums<0>(a, b), right = weighted_sums<1>(a, b);
        weighted += left + right;
        const __m256i colors = _mm256_packs_epi32(quotients(left, pick<AlphaOf<0>>(sums)), quotients(right, pick<AlphaOf<1>>(sums)));
        return (__m256i)((Words)pick<ColorWeights>(sums) == 0 ? means : (Words)colors);
    }

    // From 32 bytes of four rows: whole vectors of two rows of voxels, and each half's sums of the second level.
    static PYR_FN Sums quarter(Lines in, Lines out, Sums& weighted) {
        PYR_UNROLL for (int row = 0; row < 4; ++row) __builtin_prefetch(in.from(row, AHEAD).at);
        Words plain{};
        const __m256i first = halve(in.at, in.at + in.line, plain, weighted);
        const __m256i second = halve(in.at + 2 * in.line, in.at + 3 * in.line, plain, weighted);
        __m256i both = _mm256_permute4x64_epi64(_mm256_packus_epi16(first, second), 0xd8);
        if constexpr (LANES == 3) both = pick<WithoutGaps>(both);
        write(out.at, (Vec<u8, 16>)_mm256_castsi256_si128(both));
        write(out.at + out.line, (Vec<u8, 16>)_mm256_extracti128_si256(both, 1));
        return (Sums)_mm256_madd_epi16(LANES == 1 ? (__m256i)plain : pick<Neighbours<LANES, 2>>(plain), _mm256_set1_epi16(1));
    }

    // The voxels of two rows of the second level, and the cells of the third.
    static PYR_FN void eighth(Sums upper, Sums lower, Lines out, i32* cells) {
        const auto means = (__m256i)means_of<4>((Words)_mm256_packs_epi32((__m256i)upper, (__m256i)lower));
        const __m128i bytes = _mm_packus_epi16(_mm256_castsi256_si128(means), _mm256_extracti128_si256(means, 1));
        const auto rows = (Vec<u64, 2>)_mm256_castsi256_si128(pick<TwoRows<STEP / 2>>(_mm256_castsi128_si256(bytes)));
        write(out.at, Vec<u64, 1>{rows[0]}), write(out.at + out.line, Vec<u64, 1>{rows[1]});
        const auto sums = (__m256i)(upper + lower);
        const __m128i a = _mm256_castsi256_si128(sums), b = _mm256_extracti128_si256(sums, 1);
        if constexpr (LANES == 1) write(cells, (Vec<i32, 4>)_mm_hadd_epi32(a, b));
        else if constexpr (LANES == 2) write(cells, (Vec<i32, 4>)_mm_add_epi32(_mm_unpacklo_epi64(a, b), _mm_unpackhi_epi64(a, b)));
        else write(cells, (Vec<i32, 4>)_mm_add_epi32(a, b));
    }

    // At most RUN steps of DEPTH halvings, from element `from` of the second level on. They write whole vectors.
    // Four rows are read at a time: eight, and those that are written, would crowd one set of the cache.
    template <int DEPTH> static PYR_FN void steps(const Lines* levels, Row cells, i64 from, i64 count) {
        const Lines in = levels[0], first = levels[1], second = levels[DEPTH - 1];
        Sums upper[RUN];
        for (i64 k = 0, i = from; k < count; ++k, i += STEP) {
            Sums weighted{};
            Sums sums = quarter(in.from(0, 4 * i), first.from(0, 2 * i), weighted);
            if constexpr (DEPTH == 2 && LANES == 3) sums = (Sums)_mm256_permutevar8x32_epi32((__m256i)sums, (__m256i)Sums{0, 1, 2, 4, 5, 6, 7, 7});
            if constexpr (WEIGHTED) write(cells.part<i32>(0) + i, (Sums)_mm256_blend_epi32((__m256i)weighted, (__m256i)sums, 0x88));
            if constexpr (DEPTH == 2) write(cells.part<i32>(WEIGHTED) + i, sums);
            else upper[k] = sums;
        }
        for (i64 k = 0, i = from; k < count && DEPTH == 3; ++k, i += STEP) {
            Sums weighted{};
            const Sums lower = quarter(in.from(4, 4 * i), first.from(2, 2 * i), weighted);
            eighth(upper[k], lower, second.from(0, i), cells.part<i32>(0) + i / 2);
        }
    }

    // The ends of a row go through copies, so that nothing beyond them is touched.
    template <int DEPTH> static void edge_step(const Lines* levels, Row cells, i64 i, i64 count) {
        char copies[DEPTH][8][32] = {};
        i32 sums[2][8];
        Lines inner[DEPTH];
        for (int k = 0; k < DEPTH; ++k) inner[k] = {reinterpret_cast<char*>(copies[k]) + (k ? 0 : LEAD), 32};
        for (int row = 0; row < 1 << DEPTH; ++row) memcpy(copies[0][row] + LEAD, levels[0].from(row, 4 * i).at, 4 * count);
        steps<DEPTH>(inner, {reinterpret_cast<char*>(sums), sizeof sums[0]}, 0, 1);
        for (int k = 1; k < DEPTH; ++k) {
            for (int row = 0; row < 1 << (DEPTH - k); ++row) memcpy(levels[k].from(row, 4 * i >> k).at, copies[k][row], 4 * count >> k);
        }
        for (int k = 0; k <= WEIGHTED; ++k) memcpy(cells.part<i32>(k) + (4 * i >> DEPTH), sums[k], (4 * count >> DEPTH) * sizeof(i32));
    }

    template <int DEPTH> static void run(const Lines* levels, Row cells, i64 n) {
        const i64 end = n << (DEPTH - 2), whole = (end - 8 + STEP) / STEP;
        if (LEAD && whole) edge_step<DEPTH>(levels, cells, 0, STEP);
        for (i64 k = LEAD != 0; k < whole; k += RUN) steps<DEPTH>(levels, cells, k * STEP, least(RUN, whole - k));
        for (i64 i = whole * STEP; i < end; i += STEP) edge_step<DEPTH>(levels, cells, i, least(STEP, end - i));
    }
};

}  // namespace

void tune_quarters(const Recipe& r, Ops& ops) {
    if (!r.halving || r.family != Family::TALLY || r.reads != VOXELS || r.source != U8 || r.result != U8) return;
    if (r.flags == ALPHA && r.params.lanes == 4) ops.quarter = Quarter<4, true>::run<2>;
    if (r.flags) return;
    when<1, 2, 3, 4>(r.params.lanes, [&](auto lanes) {
        using Plain = Quarter<decltype(lanes)::value, false>;
        ops.quarter = Plain::template run<2>, ops.eighth = Plain::template run<3>;
    });
}
#else
void tune_quarters(const Recipe&, Ops&) {}
#endif

}  // namespace pyr::PYRAMID_SET_NAME
