#include "twingrad/composite/family.h"

namespace twingrad::detail {

std::vector<Op> builtin_ops() {
  Ops all;
  for (const auto family :
       {activation_ops,    arithmetic_ops, attention_ops,     channel_norm_ops,   class_loss_ops,
        convolution_ops,   creation_ops,   decomposition_ops, diagonal_ops,       divide_ops,
        dropout_ops,       einsum_ops,     elementary_ops,    fourier_ops,        index_ops,
        least_squares_ops, linalg_ops,     loss_ops,          matmul_ops,         matrix_exp_ops,
        order_ops,         pooling_ops,    power_ops,         product_ops,        put_ops,
        reduction_ops,     resampling_ops, row_norm_ops,      running_ops,        scatter_ops,
        segment_ops,       shape_ops,      softmax_ops,       sparse_format_ops,  sparse_matmul_ops,
        special_ops,       statistics_ops, subscript_ops,     tensor_product_ops, triangular_ops,
        unary_ops,         view_ops}) {
    const Ops rows = family();
    all.insert(all.end(), rows.begin(), rows.end());
  }
  for (const auto family :
       {chain_ops, group_ops, group_softmax_ops, sparse_product_ops, step_ops}) {
    for (const Op& row : family()) all.push_back(building_block(row));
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
