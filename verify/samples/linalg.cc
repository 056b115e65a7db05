#include "twingrad/autograd/primitives/binary.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/primitives/shape.h"
#include "twingrad/verify/samples/sample.h"

namespace twingrad::detail {
namespace {

// Regular, and with a positive definite symmetric part.
Tensor dominant(Maker& m, const Shape& shape) {
  return m.any(shape) + 6 * eye(shape.back(), {.dtype = m.dtype()});
}

Tensor symmetric(Maker& m, const Shape& shape) {
  const Tensor half = dominant(m, shape);
  return half + transpose(half, -1, -2);
}

}  // namespace

void add_linalg_samples(SampleTable& table) {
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
