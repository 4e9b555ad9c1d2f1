// The Python module: takes jobs as tuples of buffers, checks that they keep within them, and runs them.
#include <Python.h>

#include <deque>

#include "operations.h"
#include "page_cache.h"
#include "sets.h"

namespace pyr {
namespace {

const std::vector<InstructionSet>& sets() {
    static const std::vector<InstructionSet> found = usable_sets();
    return found;
}

struct Raised {};  // The Python exception is set.

void require(bool condition, const char* message) {
    if (condition) return;
    PyErr_SetString(PyExc_ValueError, message);
    throw Raised();
}

void parsed(int succeeded) {
    if (!succeeded) throw Raised();
}

// Keeps the buffers of a call alive.
class Reader {
  public:
    ~Reader() {
        for (Py_buffer& view : views_) PyBuffer_Release(&view);
    }

    Job job(PyObject* fields) {
        Job job{};
        PyObject *recipe, *tables[3], *box, *input, *cells, *result, *file = Py_None;
        parsed(PyArg_ParseTuple(fields, "O(OOO)OOOO|O", &recipe, tables, tables + 1, tables + 2, &box, &input, &cells, &result, &file));
        job.is_unread = file != Py_None;
        job.recipe = record<Recipe>(recipe);
        read_box(box, job.box);
        const Recipe& r = job.recipe;
        const bool voxels = r.reads == VOXELS;
        const int access = job.is_unread ? PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE : PyBUF_STRIDED_RO;
        job.input = array(input, access, voxels ? r.source : r.reads, voxels ? 1 : r.parts, job.lanes());
        job.cells = array(cells, PyBUF_STRIDED, r.cell, r.parts, job.lanes());
        job.result = array(result, PyBUF_STRIDED, r.result, 1, job.lanes());
        for (int axis : {Z, Y, X}) {
            job.tables[axis] = table(tables[axis], job.box[axis], r);
            require(!job.cells.data || job.cells.box[axis].holds(job.box[axis]), "The cells do not hold the box.");
        }
        if (job.is_unread) {
            require(r.halving && voxels, "Only a halving of voxels reads a file.");
            File& f = job.file;
            parsed(PyArg_ParseTuple(file, "iLLL", &f.descriptor, &f.offset, &f.plane, &f.line));
        }
        return job;
    }

    // A struct from its bytes.
    template <class T> T record(PyObject* object) {
        const Py_buffer& bytes = view(object, PyBUF_SIMPLE);
        require(bytes.len == sizeof(T), "The compiled module is out of date: build it again.");
        T found;
        memcpy(&found, bytes.buf, sizeof found);
        return found;
    }

    const Py_buffer& view(PyObject* object, int flags) {
        parsed(PyObject_GetBuffer(object, &views_.emplace_back(), flags) == 0);
        return views_.back();
    }

  private:
    static void read_box(PyObject* object, Span (&box)[3]) {
        parsed(PyArg_ParseTuple(object, "(LL)(LL)(LL)", &box[Z].lo, &box[Z].hi, &box[Y].lo, &box[Y].hi, &box[X].lo, &box[X].hi));
        for (const Span& span : box) require(span.size() > 0, "A box is empty.");
    }

    // From None, or an array of (part, z, y, x, lane) and the box that it holds.
    Array array(PyObject* fields, int flags, Type type, i64 parts, i64 lanes) {
        Array array{};
        if (fields == Py_None) return array;
        PyObject *object, *box;
        parsed(PyArg_ParseTuple(fields, "OO", &object, &box));
        read_box(box, array.box);
        const Py_buffer& v = view(object, flags);
        const i64 size = size_of(type);
        const i64 shape[5] = {parts, array.box[Z].size(), array.box[Y].size(), array.box[X].size(), lanes};
        require(v.ndim == 5 && v.itemsize == size, "An array has the wrong rank or type.");
        array.data = static_cast<char*>(v.buf);
        array.end = array.data + size;
        uintptr_t address = reinterpret_cast<uintptr_t>(v.buf);
        i64 strides[5];
        for (int k = 0; k < 5; ++k) {
            require(v.shape[k] == shape[k], "An array does not have the shape of its box.");
            strides[k] = shape[k] > 1 ? v.strides[k] : k == 3 ? lanes * size : size;
            array.end += most(strides[k] * (shape[k] - 1), 0);
            address |= uintptr_t(strides[k]);
        }
        require(strides[4] == size && strides[3] == lanes * size, "An array's rows are not contiguous.");
        require(address % least(size, 8) == 0, "An array is not aligned.");
        array.gap = strides[0], array.plane = strides[1], array.line = strides[2], array.pixel = strides[3];
        return array;
    }

    // From None, or the entries, the weights, `first`, `pairs` and `widest`.
    Table table(PyObject* fields, Span outputs, const Recipe& recipe) {
        Table table{};
        if (fields == Py_None) return table;
        PyObject *entries, *weights;
        parsed(PyArg_ParseTuple(fields, "OOLLL", &entries, &weights, &table.first, &table.pairs, &table.widest));
        const Py_buffer &e = view(entries, PyBUF_SIMPLE), &w = view(weights, PyBUF_SIMPLE);
        const i64 rows = e.len / i64(sizeof(Table::Entry));
        const i64 bytes = (table.widest + 1) * (recipe.family == Family::BLEND && recipe.cell != F32 ? 8 : 4);
        table.entries = static_cast<const Table::Entry*>(e.buf);
        table.weights = static_cast<const char*>(w.buf);
        table.soft = recipe.flags & SHARP ? bytes : 0;
        table.line = bytes + table.soft;
        require(rows > 0 && w.len == rows * table.line && outputs.hi <= table.first + rows &&
                    (outputs.lo >= table.first || table.first < table.pairs),
                "A table does not cover the box.");
        return table;
    }

    std::deque<Py_buffer> views_;
};

void check_reach(const Job& job, const Span (&held)[3]) {
    for (int axis : {Z, Y, X}) {
        const Table& table = job.tables[axis];
        const Span box = job.box[axis];
        // Between the ends of a run of outputs without entries there is nothing new to check.
        const i64 regular = least(table ? table.first : box.hi, box.hi) - 1;
        for (i64 i = box.lo; i < box.hi; i = most(i + 1, regular)) {
            const Taps taps = table[i];
            require(taps.total() > 0 && (!table || taps.count <= table.widest) &&
                        (!taps.count || held[axis].holds({taps.start, taps.start + taps.count})),
                    "The input does not hold all that the box needs.");
        }
    }
}

// Runs the body of a function of the module, and turns what it throws into Python's exceptions.
template <class Body> PyObject* guarded(Body body) {
    try {
        body();
    } catch (const Raised&) {
        return nullptr;
    } catch (const NotCached&) {
        PyErr_SetNone(PyExc_BlockingIOError);
        return nullptr;
    } catch (const std::bad_alloc&) {
        return PyErr_NoMemory();
    }
    return Py_NewRef(Py_None);
}

struct WithoutGil {
    PyThreadState* state = PyEval_SaveThread();
    ~WithoutGil() { PyEval_RestoreThread(state); }
};

Arena& arena_of(PyObject* capsule) {
    auto* arena = static_cast<Arena*>(PyCapsule_GetPointer(capsule, "arena"));
    parsed(arena != nullptr);
    return *arena;
}

Ops ops_of(Py_ssize_t set, const Recipe& recipe) {
    require(set >= 0 && size_t(set) < sets().size(), "There is no such instruction set.");
    const Ops found = sets()[set].ops(recipe);
    require(found.load && found.outside && found.fold && found.store, "No kernel has these types and rules.");
    return found;
}

PyObject* run(PyObject*, PyObject* arguments) {
    return guarded([&] {
        PyObject *capsule, *list;
        Py_ssize_t set;
        parsed(PyArg_ParseTuple(arguments, "OnO!", &capsule, &set, &PyList_Type, &list));
        Arena& arena = arena_of(capsule);
        Reader reader;
        std::vector<Job> jobs;
        std::vector<Ops> ops;
        for (Py_ssize_t k = 0; k < PyList_Size(list); ++k) {
            const Job& job = jobs.emplace_back(reader.job(PyList_GetItem(list, k)));
            require(job.input.data || (k && job.recipe.halving), "A job has no input.");
            check_reach(job, job.input.data ? job.input.box : jobs[k - 1].box);
            ops.push_back(ops_of(set, job.recipe));
        }
        const WithoutGil released;
        run_chain(jobs.data(), ops.data(), i64(jobs.size()), arena);
    });
}

PyObject* run_piece(PyObject*, PyObject* arguments) {
    return guarded([&] {
        PyObject *capsule, *fields, *array;
        Py_ssize_t set;
        int is_first, is_last;
        parsed(PyArg_ParseTuple(arguments, "OnOOpp", &capsule, &set, &fields, &array, &is_first, &is_last));
        Arena& arena = arena_of(capsule);
        Reader reader;
        const Job job = reader.job(fields);
        require(job.input.data, "A job has no input.");
        check_reach(job, job.input.box);
        i64 bytes = job.lanes() * FOLD_BYTES, tables = 0;
        for (int axis : {Z, Y, X}) {
            bytes *= job.box[axis].size();
            if (!job.tables[axis]) continue;
            const Taps taps = job.tables[axis][job.box[axis].lo];
            require(!taps.count || job.input.box[axis].holds(taps.start + taps.peak), "The input lacks the heaviest tap.");
            tables += job.box[axis].size();
        }
        const Py_buffer& folds = reader.view(array, PyBUF_WRITABLE);
        require(tables == 1 && folds.len >= bytes, "A piece is for one output of one axis, and needs room for its folds.");
        const Ops ops = ops_of(set, job.recipe);
        const WithoutGil released;
        filter_piece(job, ops, {static_cast<char*>(folds.buf), bool(is_first), bool(is_last)}, arena);
    });
}

PyObject* run_warp(PyObject*, PyObject* arguments) {
    return guarded([&] {
        PyObject *capsule, *fields, *bytes;
        Py_ssize_t set;
        parsed(PyArg_ParseTuple(arguments, "OnOO", &capsule, &set, &fields, &bytes));
        Arena& arena = arena_of(capsule);
        Reader reader;
        const Job job = reader.job(fields);
        require(job.input.data && job.result.data, "A warp has no input or no result.");
        for (int axis : {Z, Y, X}) require(job.result.box[axis].holds(job.box[axis]), "The result does not hold the box.");
        const auto plan = reader.record<warp::Warp>(bytes);
        Recipe plain = job.recipe;
        plain.flags = 0, plain.parts = 1;
        const Ops ops = ops_of(set, job.recipe), plain_ops = ops_of(set, plain);
        const WithoutGil released;
        warp::run(job, plan, ops, plain_ops, sets()[set].choose_lookup, arena);
    });
}

PyObject* move_points(PyObject*, PyObject* arguments) {
    return guarded([&] {
        PyObject *bytes, *array;
        parsed(PyArg_ParseTuple(arguments, "OO", &bytes, &array));
        Reader reader;
        const auto link = reader.record<warp::Link>(bytes);
        const Py_buffer& view = reader.view(array, PyBUF_WRITABLE);
        const WithoutGil released;
        auto* points = static_cast<double(*)[3]>(view.buf);
        for (size_t i = 0; i < view.len / sizeof *points; ++i) {
            const warp::Point moved = link({{points[i][Z], points[i][Y], points[i][X]}, 1});
            memcpy(points[i], moved.at, sizeof moved.at);
        }
    });
}

PyObject* new_arena(PyObject*, PyObject*) {
    Arena* arena = new (std::nothrow) Arena;
    if (!arena) return PyErr_NoMemory();
    return PyCapsule_New(arena, "arena", [](PyObject* capsule) {
        delete static_cast<Arena*>(PyCapsule_GetPointer(capsule, "arena"));
    });
}

PyObject* instruction_sets(PyObject*, PyObject*) {
    PyObject* names = PyList_New(Py_ssize_t(sets().size()));
    for (size_t k = 0; names && k < sets().size(); ++k) PyList_SetItem(names, k, PyUnicode_FromString(sets()[k].name));
    return names;
}

PyMethodDef methods[] = {
    {"run", run, METH_VARARGS, "run(arena, set, jobs): run the jobs in order, without the GIL. BlockingIOError if a file is not cached."},
    {"warp", run_warp, METH_VARARGS, "warp(arena, set, job, warp): fill the job's result, without the GIL."},
    {"move_points", move_points, METH_VARARGS, "move_points(link, points): take doubles of (point, axis) through a link."},
    {"run_piece", run_piece, METH_VARARGS, "run_piece(arena, set, job, folds, is_first, is_last): add some taps of a long filter."},
    {"arena", new_arena, METH_NOARGS, "Scratch memory for one thread."},
    {"instruction_sets", instruction_sets, METH_NOARGS, "The names of those that work here, the fastest last."},
    {},
};

PyModuleDef module = {PyModuleDef_HEAD_INIT, "_kernels", "The CPU engine's kernels.", 0, methods, {}, {}, {}, {}};

}  // namespace
}  // namespace pyr

PyMODINIT_FUNC PyInit__kernels() { return PyModuleDef_Init(&pyr::module); }
