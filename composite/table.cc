#include "twingrad/composite/family.h"

namespace twingrad::detail {

std::vector<Op> builtin_ops() {
  Ops all;
  for (const auto family :
       {arithmetic_ops,    chain_ops,         creation_ops,       divide_ops,     einsum_ops,
        group_ops,         group_softmax_ops, index_ops,          layer_ops,      linalg_ops,
        loss_ops,          matmul_ops,        order_ops,          power_ops,      product_ops,
        reduction_ops,     scatter_ops,       segment_ops,        shape_ops,      softmax_ops,
        sparse_format_ops, sparse_matmul_ops, sparse_product_ops, statistics_ops, step_ops,
        unary_ops,         view_ops}) {
    const Ops rows = family();
    all.insert(all.end(), rows.begin(), rows.end());
  }
  return all;
}

Op elementwise(const char* name, const PublicFunction& function, DTypeSet dtypes,
               Primitive primitive, std::uint32_t traits) {
  if (primitive.check == nullptr) primitive.check = check_elementwise;
  return {name, function, kElementwise | traits, dtypes, primitive};
}

Op predicate(const char* name, const char* signature, Invoke invoke, DTypeSet dtypes) {
  return elementwise(name, {signature, invoke}, dtypes, {.check = check_predicate});
}

}  // namespace twingrad::detail
