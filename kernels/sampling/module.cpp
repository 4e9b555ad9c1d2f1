// The CPU sampler, as the extension `pyramid_cli.texture._sampling`. Python runs it on several threads.
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "point.h"
#include "prefetch.h"

namespace {

using namespace sampling;

template <int D, class Real, class Reader>
void sample_plain(const Request& request, Index begin, Index end, void (*carefully)(const Request&, Index)) {
    // A batch is located, and its voxels are asked for, before the first of them is needed.
    constexpr int BATCH = 64;
    const Request r = request;
    const Volume& volume = *r.volumes;
    const Level level = *volume.levels;
    const Real nodata = Real(level.nodata);
    Index offset[1 << D];
    for (int k = 0; k < 1 << D; ++k)
        offset[k] = (k & 1) * level.stride[0] + (k >> 1 & 1) * level.stride[1] + (k >> 2) * level.stride[2];
    double low[D], high[D];
    for (int a = 0; a < D; ++a) {
        low[a] = double(level.start[a]);
        high[a] = double(std::min(level.start[a] + level.held[a], level.size[a]) - 1);
    }
    for (Index first = begin; first < end; first += BATCH) {
        const int count = int(std::min<Index>(BATCH, end - first));
        const char* cell[BATCH];
        Real fraction[BATCH][D];
        for (int j = 0; j < count; ++j) {
            const Position p = place<D>(r, volume, first + j);
            bool inside = true;
            SAMPLING_UNROLL
            for (int a = 0; a < D; ++a) inside &= (p.at[a] >= low[a]) & (p.at[a] < high[a]);
            cell[j] = nullptr;
            if (!inside) continue;
            const char* at = level.data;
            SAMPLING_UNROLL
            for (int a = 0; a < D; ++a) {
                const Index i = Index(p.at[a]);
                fraction[j][a] = Real(p.at[a] - double(i));
                at += (i - level.start[a]) * level.stride[a];
            }
            SAMPLING_UNROLL
            for (int k = 0; k < 1 << D; k += 2) pyr::prefetch(at + offset[k]);
            cell[j] = at;
        }
        for (int j = 0; j < count; ++j) {
            Real* values = static_cast<Real*>(r.values) + (first + j) * r.columns;
            bool done = cell[j];
            for (Index c = 0; done && c < r.columns; ++c) {
                const char* at = cell[j] + c * level.stride[3];
                Real corner[1 << D];
                if (nodata == nodata) {
                    SAMPLING_UNROLL
                    for (int k = 0; k < 1 << D; ++k) corner[k] = Reader::load(at + offset[k], nodata);
                } else {
                    SAMPLING_UNROLL
                    for (int k = 0; k < 1 << D; ++k) corner[k] = Reader::load(at + offset[k], Real(NAN));
                }
                values[c] = lerp<D>(corner, fraction[j]);
                done = is_finite(values[c]);
            }
            if (!done) carefully(request, first + j);
        }
    }
}

template <int S, int L, class Real>
SAMPLING_APART void sample_one(const Request& request, Index i) {
    sample_point<S, L, Real>(request, i);
}

template <int S, class Real>
void sample_range(const Request& r, int lanes, Index begin, Index end) {
    const auto one = lanes == 1 ? sample_one<S, 1, Real> : sample_one<S, GROUP, Real>;
    if constexpr (S != CUBE) {
        if (r.volume_count == 1 && !r.weights && !r.gradient && !r.nearest && !r.lod.data && r.lod.value <= 0)
            return with_reader<S, Real>(*r.volumes->levels, [&](auto reader) {
                sample_plain<S, Real, decltype(reader)>(r, begin, end, one);
            });
    }
    for (Index i = begin; i < end; ++i) one(r, i);
}

template <class Use>
void with_shape(int shape, Use use) {
    switch (shape) {
        case LINE: return use(std::integral_constant<int, LINE>());
        case PLANE: return use(std::integral_constant<int, PLANE>());
        case SPACE: return use(std::integral_constant<int, SPACE>());
        default: return use(std::integral_constant<int, CUBE>());
    }
}

// A converter for "O&": copies a struct out of a bytes object of exactly its size.
template <class Struct>
int as_struct(PyObject* object, void* out) {
    char* bytes;
    Py_ssize_t size;
    if (PyBytes_AsStringAndSize(object, &bytes, &size) < 0) return 0;
    if (size != Py_ssize_t(sizeof(Struct))) {
        PyErr_SetString(PyExc_ValueError, "the sampler was built from other sources: install the package again");
        return 0;
    }
    std::memcpy(out, bytes, sizeof(Struct));
    return 1;
}

PyObject* sample(PyObject*, PyObject* args) {
    Request request;
    int shape, lanes, wide;
    Index begin, end;
    if (!PyArg_ParseTuple(args, "O&iipLL", as_struct<Request>, &request, &shape, &lanes, &wide, &begin, &end))
        return nullptr;
    Py_BEGIN_ALLOW_THREADS
    with_shape(shape, [&](auto s) {
        if (wide) sample_range<decltype(s)::value, double>(request, lanes, begin, end);
        else sample_range<decltype(s)::value, float>(request, lanes, begin, end);
    });
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}

PyObject* find_voxels(PyObject*, PyObject* args) {
    Request request;
    int shape;
    if (!PyArg_ParseTuple(args, "O&i", as_struct<Request>, &request, &shape)) return nullptr;
    Py_BEGIN_ALLOW_THREADS
    with_shape(shape, [&](auto s) {
        const Volume& volume = *request.volumes;
        Index* found = static_cast<Index*>(request.values);
        for (Index i = 0; i < request.count; ++i) {
            const Position p = place<decltype(s)::value>(request, volume, i);
            const bool lost = is_lost<decltype(s)::value>(volume, p);
            for (int a = 0; a < 3; ++a)
                found[3 * i + 2 - a] = lost ? 0 : locate(p.at[a], *volume.levels, a, volume.border[a]).index[0];
        }
    });
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}

PyMethodDef methods[] = {
    {"sample", sample, METH_VARARGS, "sample(request, shape, lanes, wide, begin, end): answer a range of points."},
    {"find_voxels", find_voxels, METH_VARARGS, "find_voxels(request, shape): z, y and x of a voxel near each point."},
    {nullptr, nullptr, 0, nullptr},
};

PyModuleDef module = {PyModuleDef_HEAD_INIT, "_sampling", "Values at arbitrary points.", 0, methods,
                      nullptr, nullptr, nullptr, nullptr};

}  // namespace

PyMODINIT_FUNC PyInit__sampling() { return PyModule_Create(&module); }
