#include "twingrad/composite/family.h"

namespace twingrad::detail {

std::vector<Op> builtin_ops() {
  Rows all;
  for (const auto family :
       {arithmetic_ops,     creation_ops,   divide_ops,  einsum_ops,        group_ops,
        group_softmax_ops,  index_ops,      layer_ops,   linalg_ops,        loss_ops,
        matmul_ops,         order_ops,      product_ops, reduction_ops,     scatter_ops,
        segment_ops,        shape_ops,      softmax_ops, sparse_format_ops, sparse_matmul_ops,
        sparse_product_ops, statistics_ops, step_ops,    unary_ops,         view_ops}) {
    const Rows rows = family();
    all.insert(all.end(), rows.begin(), rows.end());
  }
  add_sparse_forms(all);
  return all;
}

Op elementwise(const char* name, const char* signature, Invoke invoke, DTypeSet dtypes,
               InputMask (*saves)(InputMask), void (*backward)(Step&), std::uint32_t traits) {
  return {.name = name,
          .signature = signature,
          .invoke = invoke,
          .traits = kElementwise | traits,
          .dtypes = dtypes,
          .check = check_elementwise,
          .saves = saves,
          .backward = backward};
}

Op predicate(const char* name, const char* signature, Invoke invoke, DTypeSet dtypes) {
  Op row = elementwise(name, signature, invoke, dtypes, save_nothing, nullptr);
  row.check = check_predicate;
  return row;
}

}  // namespace twingrad::detail
