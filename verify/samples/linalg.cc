#include "twingrad/autograd/primitives/binary.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/primitives/shape.h"
#include "twingrad/autograd/primitives/unary.h"
#include "twingrad/composite/shape.h"
#include "twingrad/verify/samples/sample.h"

namespace twingrad::detail {
namespace {

// Regular, and with a positive definite symmetric part.
Tensor dominant(Maker& m, const Shape& shape) {
  return m.any(shape) + 6 * eye(shape.back(), {.dtype = m.dtype()});
}

Tensor symmetric(Maker& m, const Shape& shape) {
  const Tensor half = dominant(m, shape);
  return half + conj(transpose(half, -1, -2));
}

// Its eigenvalues and singular values lie well apart, and each vector has one largest element.
Tensor graded(Maker& m, const Shape& shape) {
  const Tensor steps = arange(1, shape.back() + 1) * 2;
  return m.any(shape) / 5 +
         eye(shape[shape.size() - 2], shape.back(), {.dtype = m.dtype()}) * steps;
}

void add_decomposition_samples(SampleTable& table) {
  add(table, "eigh eigvalsh", [](Maker& m) -> Samples {
    const Tensor half = graded(m, {3, 3});
    return {{half + conj(transpose(half, 0, 1))}, {graded(m, {2, 2, 2}), "L"}, {m.any({0, 0})}};
  });
  add(table, "svd", [](Maker& m) -> Samples {
    return {{graded(m, {3, 2}), false}, {graded(m, {2, 3})}, {graded(m, {2, 2, 2})}};
  });
  add(table, "svdvals pinv", [](Maker& m) -> Samples {
    return {{graded(m, {3, 2})}, {graded(m, {2, 2, 3})}, {m.any({0, 2})}};
  });
  add(table, "pinv", [](Maker& m) -> Samples { return {{graded(m, {3, 3}), {}, 0.5}}; });
  add(table, "qr", [](Maker& m) -> Samples {
    return {{graded(m, {3, 2})}, {graded(m, {2, 2, 3})}, {graded(m, {3, 2}), "complete"}};
  });
  add(table, "lstsq", [](Maker& m) -> Samples {
    return {{graded(m, {3, 2}), m.any({3})}, {graded(m, {2, 3}), m.any({2, 2})}};
  });
  add(table, "matrix_exp", [](Maker& m) -> Samples {
    return {{m.any({3, 3})}, {m.any({2, 2, 2})}};
  });
  add(table, "solve_triangular", [](Maker& m) -> Samples {
    return {{dominant(m, {3, 3}), m.any({3, 2}), false},
            {dominant(m, {2, 2}), m.any({2, 1, 2}), true, false, true}};
  });
  add(table, "cholesky_solve", [](Maker& m) -> Samples {
    return {{m.any({3, 2}), tril(dominant(m, {3, 3}))},
            {m.any({2, 1}), triu(dominant(m, {2, 2, 2})), true}};
  });
}

}  // namespace

void add_linalg_samples(SampleTable& table) {
  add_decomposition_samples(table);
  add(table, "dot outer", [](Maker& m) -> Samples { return {{m.any({3}), m.any({3})}}; });
  add(table, "kron", [](Maker& m) -> Samples { return {{m.any({2, 2}), m.any({3})}}; });
  add(table, "trace", [](Maker& m) -> Samples { return {{m.any({2, 3})}}; });
  add(table, "tensordot", [](Maker& m) -> Samples {
    return {{m.any({2, 2, 2}), m.any({2, 2})},
            {m.any({2, 3}), m.any({2, 2}), List{List{0}, List{1}}}};
  });
  add(table, "addmm", [](Maker& m) -> Samples {
    return {{m.any({2}), m.any({2, 3}), m.any({3, 2}), 0.5, -2}};
  });
  add(table, "cdist", [](Maker& m) -> Samples {
    return {{m.positive({2, 2}), m.within({2, 2, 2}, -1, 0)},
            {m.positive({2, 2}), m.within({1, 2}, -1, 0), 3}};
  });
  add(table, "solve", [](Maker& m) -> Samples {
    return {{dominant(m, {3, 3}), m.any({3})},
            {dominant(m, {2, 2, 2}), m.any({2, 2})},
            {dominant(m, {2, 2}), m.any({2, 2, 3})}};
  });
  add(table, "inv slogdet", [](Maker& m) -> Samples {
    return {{dominant(m, {3, 3})}, {dominant(m, {2, 2, 2}) * -1}, {m.any({0, 0})}};
  });
  add(table, "cholesky", [](Maker& m) -> Samples {
    return {{symmetric(m, {3, 3})}, {symmetric(m, {2, 2, 2}), true}};
  });
  add(table, "det", [](Maker& m) -> Samples {
    return {
        {dominant(m, {3, 3})}, {m.values({2, 2, 2}, {0, 2, 3, 1, 1, 2, 2, 4})}, {m.any({0, 0})}};
  });
  add(table, "cofactors", [](Maker& m) -> Samples {
    return {{dominant(m, {2, 2, 2}), List{}}, {m.any({3, 3}), List{m.any({3, 3})}}};
  });
  add(table, "cross", [](Maker& m) -> Samples {
    return {{m.any({2, 3}), m.any({3})}, {m.any({3, 2}), m.any({3, 1}), 0}};
  });
  add(table, "einsum", [](Maker& m) -> Samples {
    return {{"bij,bkj->bik", List{m.any({2, 2, 3}), m.any({1, 2, 3})}},
            {"...ii", List{m.any({2, 2, 2})}},
            {"i,ij,j", List{m.any({2}), m.any({2, 3}), m.any({3})}},
            {"i...,j->j...", List{m.any({2, 3}), m.any({2})}}};
  });
}

}  // namespace twingrad::detail
