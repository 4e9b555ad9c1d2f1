// The module `pyramid_cli.storage._crc`: what zero bytes do to the register of a CRC-32.
#include <Python.h>

#include <cstdint>

namespace {

// Polynomials are held as the CRC holds them: the highest bit is the coefficient of x^0.
using Polynomial = std::uint32_t;
constexpr Polynomial ONE = 0x80000000, MODULUS = 0xEDB88320;
// The modulus is primitive, so the powers of x repeat with this period, and negative ones exist.
constexpr long long PERIOD = 0xFFFFFFFF;

Polynomial product(Polynomial a, Polynomial b) {
    Polynomial sum = 0;
    for (; a; a <<= 1, b = b >> 1 ^ (b & 1) * MODULUS) sum ^= (a >> 31) * b;
    return sum;
}

PyObject* multiply(PyObject*, PyObject* arguments) {
    unsigned a, b;
    return PyArg_ParseTuple(arguments, "II", &a, &b) ? PyLong_FromUnsignedLong(product(a, b)) : nullptr;
}

PyObject* shift(PyObject*, PyObject* argument) {
    long long count = PyLong_AsLongLong(argument);
    if (PyErr_Occurred()) return nullptr;
    Polynomial factor = ONE, power = ONE >> 8;
    for (count = (count % PERIOD + PERIOD) % PERIOD; count; count >>= 1, power = product(power, power)) {
        if (count & 1) factor = product(factor, power);
    }
    return PyLong_FromUnsignedLong(factor);
}

PyMethodDef methods[] = {
    {"multiply", multiply, METH_VARARGS, "multiply(a, b): the product of two registers."},
    {"shift", shift, METH_O, "shift(count): the factor by which so many zero bytes change a register. It may be negative."},
    {},
};

PyModuleDef module = {PyModuleDef_HEAD_INIT, "_crc", "The arithmetic of CRC-32.", 0, methods, {}, {}, {}, {}};

}  // namespace

PyMODINIT_FUNC PyInit__crc() { return PyModuleDef_Init(&module); }
