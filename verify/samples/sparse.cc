// Sparse ops, and the sparse forms of dense ones.
#include <algorithm>

#include "twingrad/autograd/primitives/binary.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/primitives/shape.h"
#include "twingrad/composite/sparse.h"
#include "twingrad/verify/samples/sample.h"

namespace twingrad::detail {
namespace {

// In [3, 4], with an empty row and an empty column.
Tensor entries() { return tensor({{0, 0, 0, 2, 2}, {0, 1, 3, 1, 3}}); }

SparseTensor matrix(Maker& m) { return sparse_coo(entries(), m.any({5}), {3, 4}); }
SparseTensor hybrid(Maker& m) { return sparse_coo(entries(), m.any({5, 2}), {3, 4, 2}); }
SparseTensor empty(Maker& m) { return sparse_coo(m.indices({2, 0}, 1), m.any({0}), {3, 4}); }

// It shares two entries with `matrix`.
SparseTensor other(Maker& m) {
  return to_sparse_csr(sparse_coo(tensor({{0, 1, 2}, {1, 2, 3}}), m.any({3}), {3, 4}));
}

SparseTensor batch(Maker& m) {
  return sparse_csr(tensor({{0, 2, 2, 3}, {0, 0, 2, 2}}), tensor({0, 3, 0, 1, 2}), m.any({5}),
                    {2, 3, 4});
}

// Diagonally dominant, and not symmetric.
SparseTensor regular(Maker& m) {
  return sparse_coo(tensor({{0, 1, 2, 0, 2}, {0, 1, 2, 1, 0}}),
                    m.any({5}) + m.values({5}, {5, -5, 5, 0, 0}), {3, 3});
}

SparseTensor definite(Maker& m) { return to_sparse_coo(m.values({2, 2}, {3, -1, -1, 2})); }

Samples pairs(Maker& m) {
  return {{matrix(m), other(m)}, {hybrid(m), hybrid(m)}, {m.any({3, 4}), other(m)}};
}

void add_format_samples(SampleTable& table) {
  add(table, "take_rows", [](Maker& m) -> Samples {
    return {{m.strided({4, 2}), tensor({3, 0})}};
  });
  add(table, "put_rows", [](Maker& m) -> Samples {
    return {{m.strided({2, 2}), tensor({3, 0}), 4}};
  });
  add(table, "sparse_coo", [](Maker& m) -> Samples {
    return {{tensor({{2, 0, 2}, {1, 3, 1}}), m.any({3}), List{3, 4}},
            {tensor({{2, 0}}), m.strided({2, 2}), List{3, 2}}};
  });
  add(table, "sparse_csr", [](Maker& m) -> Samples {
    return {{tensor({0, 3, 3, 4}), tensor({2, 0, 2, 1}), m.any({4}), List{3, 4}}};
  });
  add(table, "to_sparse_coo to_sparse_csr", [](Maker& m) -> Samples {
    return {{m.with_zeros({2, 3}, {1, 3})}, {matrix(m)}, {other(m)}};
  });
  add(table, "to_dense values indices", [](Maker& m) -> Samples {
    return {{hybrid(m)}, {batch(m)}};
  });
  add(table, "crow_indices col_indices", [](Maker& m) -> Samples { return {{batch(m)}}; });
  add(table, "with_values", [](Maker& m) -> Samples { return {{matrix(m), m.any({5, 2})}}; });
  add(table, "sparse_mask", pairs);
  add(table, "cast", [](Maker& m) -> Samples {
    return {{matrix(m), m.is_complex() ? "complex128" : "float64"}};
  });
  add(table, "reshape", [](Maker& m) -> Samples {
    return {{hybrid(m), List{2, -1, 2}}, {batch(m), List{6, 4}}};
  });
  add(table, "slice", [](Maker& m) -> Samples {
    return {{matrix(m), 1, 1, {}, 2}, {hybrid(m), 2, 1}};
  });
  add(table, "index_select", [](Maker& m) -> Samples {
    return {{matrix(m), 0, tensor({2, 0, 2})}, {hybrid(m), -1, tensor({1, 1})}};
  });
  add(table, "transpose", [](Maker& m) -> Samples {
    return {{hybrid(m), 0, 1}, {batch(m), 0, -1}};
  });
}

void add_product_samples(SampleTable& table) {
  add(table, "sparse_matmul", [](Maker& m) -> Samples {
    return {{matrix(m), m.strided({4, 3})}, {batch(m), m.any({4})}, {other(m), m.any({2, 4, 2})}};
  });
  add(table, "matmul", [](Maker& m) -> Samples {
    return {{m.any({2, 2, 3}), batch(m)}, {empty(m), m.any({4, 2})}};
  });
  add(table, "masked_matmul", [](Maker& m) -> Samples {
    return {{m.any({3, 3}), m.any({3, 4}), matrix(m)}, {m.any({2, 3, 2}), m.any({2, 4}), batch(m)}};
  });
  add(table, "sparse_product", [](Maker& m) -> Samples {
    return {{matrix(m), transpose(other(m), 0, 1)}};
  });
  add(table, "sparse_product_adjoint", [](Maker& m) -> Samples {
    return {{m.any({3, 3}), matrix(m), transpose(other(m), 0, 1)}};
  });
  add(table, "sparse_solve", [](Maker& m) -> Samples {
    return {{regular(m), m.any({3, 2})}, {definite(m), m.any({2})}};
  });
  add(table, "addmm", [](Maker& m) -> Samples {
    return {{m.any({3, 2}), matrix(m), m.any({4, 2})}};
  });
  add(table, "scaled_dot_product_attention", [](Maker& m) -> Samples {
    return {{m.any({2, 3, 1}), m.any({4, 1}), m.any({4, 1}), matrix(m)}};
  });
  add(table, "solve", [](Maker& m) -> Samples { return {{regular(m), m.any({3})}}; });
}

}  // namespace

List sparse_sample_from(const Samples& dense) {
  const auto size = [](const List& sample) { return sample[0].get<Tensor>()->numel(); };
  List sample = *std::max_element(dense.begin(), dense.end(),
                                  [&](const List& a, const List& b) { return size(a) < size(b); });
  const Tensor values = reshape(slice(reshape(*sample[0].get<Tensor>(), {-1}), 0, 0, 6), {3, 2});
  sample[0] = sparse_coo(tensor({{0, 1, 2}, {1, 2, 3}}), values, {3, 4, 2});
  return sample;
}

void add_sparse_samples(SampleTable& table) {
  add_format_samples(table);
  add_product_samples(table);
  add(table, "pow", [](Maker& m) -> Samples { return {{matrix(m), 4}}; });
  add(table, "add sub", pairs);
  add(table, "mul", [](Maker& m) {
    Samples samples = pairs(m);
    samples.push_back({hybrid(m), m.any({4, 1})});
    return samples;
  });
  add(table, "div", [](Maker& m) -> Samples {
    return {{matrix(m), m.any({3, 1})}, {matrix(m), matrix(m)}};
  });
  add(table, "sum", [](Maker& m) -> Samples {
    return {{matrix(m)}, {hybrid(m), List{0, 2}}, {batch(m), -1, true}};
  });
  add(table, "softmax log_softmax", [](Maker& m) -> Samples {
    return {{matrix(m), -1}, {batch(m), 1}, {hybrid(m), 0}, {hybrid(m), 2}, {empty(m), 0}};
  });
}

}  // namespace twingrad::detail
