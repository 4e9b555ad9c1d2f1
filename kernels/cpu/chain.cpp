// Runs the jobs of a block. Halvings that feed each other go slab by slab, so that their cells stay in cache.
// So does their input, if it comes from a file.
#include <vector>

#include "operations.h"
#include "page_cache.h"

namespace pyr {
namespace {

constexpr i64 SLAB_BYTES = 256 << 10;  // of the first halving's cells
constexpr i64 READ_BYTES = 256 << 10;  // of an input that is read slab by slab

void run_job(const Job& job, const Ops& ops, Arena& arena) {
    if (ops.halve) halve(job, ops, arena);
    else if (job.recipe.family == Family::NEAREST) nearest(job, ops, arena);
    else if (job.recipe.family >= Family::MEDIAN && (job.tables[Z] || job.tables[Y] || job.tables[X])) rank(job, ops, arena);
    else filter(job, ops, arena);
}

// Where a job's cells of `box` wait for the next job: in its result if they are its voxels, else in a slab.
Array place_for_cells(const Job& job, const Span (&box)[3], Arena& arena) {
    const Recipe& recipe = job.recipe;
    const Array& result = job.result;
    const bool are_voxels = recipe.family != Family::TALLY && recipe.cell == recipe.result && !(recipe.flags & ~LABELS) &&
                            !recipe.params.window;
    // The next job may read past a row, and there other threads write. What it finds there it never uses.
    if (are_voxels && result.data && result.box[Z].holds(box[Z]) && result.box[Y].holds(box[Y]) && result.box[X].holds(box[X])) {
        return result;
    }
    Array slab{};
    memcpy(slab.box, box, sizeof box);
    slab.pixel = job.cell_pixel();
    slab.line = (slab.pixel * box[X].size() + 63) / 64 * 64;
    slab.plane = padded(slab.line * box[Y].size());
    slab.gap = slab.plane * box[Z].size();
    slab.data = arena.take(slab.gap * recipe.parts + SLACK);
    slab.end = slab.data + slab.gap * recipe.parts + SLACK;
    return slab;
}

// What a halving's outputs along an axis draw on, of an input that ends at `end`.
Span doubled(const Job& job, int axis, Span outputs, i64 end) {
    const i64 step = job.tables[axis] ? 2 : 1;
    return {outputs.lo * step, least(outputs.hi * step, end)};
}

// Computes `box` of the last job, and what that needs of those before it.
void run_slab(const Job* jobs, const Ops* ops, i64 count, const Span (&box)[3], const Array& cells, Arena& arena) {
    const Arena::Scope scope(arena);
    Job job = jobs[count - 1];
    memcpy(job.box, box, sizeof box);
    job.cells = cells;
    if (Span inner[3]; find_fused(jobs, ops, count - 1, job, inner)) {
        memcpy(job.box, inner, sizeof inner);
        halve_fused(jobs, ops, count - 1, job, arena);
        const Span below{inner[Y].hi, box[Y].hi}, beside{inner[X].hi, box[X].hi};
        if (below.size()) run_slab(jobs, ops, count, {box[Z], below, box[X]}, cells, arena);
        if (beside.size()) run_slab(jobs, ops, count, {box[Z], inner[Y], beside}, cells, arena);
        return;
    }
    if (count > 1) {
        const Job& before = jobs[count - 2];
        Span needed[3];
        for (int axis : {Z, Y, X}) needed[axis] = doubled(job, axis, box[axis], before.box[axis].hi);
        job.input = place_for_cells(before, needed, arena);
        run_slab(jobs, ops, count - 1, needed, job.input, arena);
    }
    run_job(job, ops[count - 1], arena);
}

// What `box` of the last job needs of the first one's input, along an axis.
Span input_of(const Job* jobs, i64 count, int axis, Span box) {
    for (i64 k = count - 1; k >= 0; --k) box = doubled(jobs[k], axis, box, (k ? jobs[k - 1].box : jobs[0].input.box)[axis].hi);
    return box;
}

// How many outputs of the last job make a slab.
i64 slab_outputs(const Job* jobs, i64 count) {
    const auto inputs = [](const Job& job) { return 1 << (bool(job.tables[Z]) + bool(job.tables[Y]) + bool(job.tables[X])); };
    const Job& first = jobs[0];
    i64 cells = 1;
    for (i64 k = 1; k < count; ++k) cells *= inputs(jobs[k]);
    const i64 outputs = SLAB_BYTES / (cells * first.cell_pixel() * first.recipe.parts);
    if (!first.is_unread) return outputs;
    return most(least(outputs, READ_BYTES / (cells * inputs(first) * first.input.pixel)), jobs[count - 1].box[X].size());
}

void run_together(const Job* given, const Ops* ops, i64 count, Arena& arena) {
    std::vector<Job> jobs(given, given + count);
    const Job& last = given[count - 1];
    i64 size[3], room = slab_outputs(given, count);
    for (int axis : {X, Y, Z}) {
        size[axis] = least(most(room, 1), last.box[axis].size());
        room /= size[axis];
    }
    const auto from = [&](int axis, i64 lo) { return Span{lo, least(lo + size[axis], last.box[axis].hi)}; };
    for (i64 z = last.box[Z].lo; z < last.box[Z].hi; z += size[Z]) {
        for (i64 y = last.box[Y].lo; y < last.box[Y].hi; y += size[Y]) {
            if (given->is_unread) {
                jobs[0].input = read_slab(*given, input_of(given, count, Z, from(Z, z)), input_of(given, count, Y, from(Y, y)));
            }
            for (i64 x = last.box[X].lo; x < last.box[X].hi; x += size[X]) {
                run_slab(jobs.data(), ops, count, {from(Z, z), from(Y, y), from(X, x)}, last.cells, arena);
            }
        }
    }
}

}  // namespace

void run_chain(const Job* jobs, const Ops* ops, i64 count, Arena& arena) {
    for (i64 first = 0, end; first < count; first = end) {
        for (end = first + 1; end < count && !jobs[end].input.data;) ++end;
        if (end - first == 1 && !jobs[first].is_unread) run_job(jobs[first], ops[first], arena);
        else run_together(jobs + first, ops + first, end - first, arena);
    }
}

}  // namespace pyr
