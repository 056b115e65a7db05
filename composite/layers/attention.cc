// The op `attention` takes (query, key, value, mask, scale) with one batch shape, and is causal if
// `attrs.exclusive`. Its backward op takes the cotangent too, and computes the scores again.
#include <algorithm>

#include "twingrad/composite/family.h"
#include "twingrad/composite/index.h"
#include "twingrad/composite/layers.h"
#include "twingrad/composite/shape.h"
#include "twingrad/composite/softmax.h"
#include "twingrad/composite/sparse.h"

namespace twingrad {

using namespace detail;
using std::int64_t;

namespace {

Shape scores_shape(const Tensor& query, const Tensor& key) {
  return joined(batch_shape(query.shape()), {query.size(-2), key.size(-2)});
}

Shape attended_shape(Inputs in) {
  return joined(batch_shape(in[0].shape()), {in[0].size(-2), in[2].size(-1)});
}

// The softmax of the scores of the queries from `first` to before `last`.
Tensor shares_of(Inputs in, bool is_causal, int64_t first, int64_t last) {
  Tensor scores = matmul(slice(in[0], -2, first, last), transposed(in[1])) * in[4];
  if (scores.numel() == 0) return scores;
  if (in[3].defined()) {
    const Tensor mask = slice(in[3], -2, first, last);
    scores = where(mask == -INFINITY, -INFINITY, scores + mask);
  }
  if (is_causal) {
    const Tensor queries = unsqueeze(positions(scores.size(-2), scores) + first, 1);
    scores = where(positions(scores.size(-1), scores) > queries, -INFINITY, scores);
  }
  if (!in[3].defined()) return softmax(scores, -1);
  const Tensor is_blind = amax(as_constant(scores), -1, {.keepdim = true}) == -INFINITY;
  return where(is_blind, 0, softmax(where(is_blind, 0, scores), -1));
}

// Calls f(first, last, shares) for blocks of queries, and at least once.
template <class F>
void for_each_block(Inputs in, const Attrs& attrs, const F& f) {
  constexpr int64_t kMostScores = 1 << 22;
  const int64_t per_query = checked_numel(batch_shape(in[0].shape())) * in[1].size(-2);
  const int64_t rows = std::max<int64_t>(kMostScores / (per_query + 1), 1);
  for (int64_t first = 0; first == 0 || first < in[0].size(-2); first += rows)
    f(first, first + rows, shares_of(in, attrs.exclusive, first, first + rows));
}

Tensors attention_composite(Inputs in, const Attrs& attrs) {
  std::vector<Tensor> blocks;
  for_each_block(in, attrs, [&](int64_t /*first*/, int64_t /*last*/, const Tensor& shares) {
    blocks.push_back(matmul(shares, in[2]));
  });
  return {cat(blocks, -2)};
}

Tensors attention_grad_composite(Inputs in, const Attrs& attrs) {
  std::vector<Tensor> for_query;
  std::vector<Tensor> for_mask;
  Tensor for_key;
  Tensor for_value;
  for_each_block(in, attrs, [&](int64_t first, int64_t last, const Tensor& shares) {
    const Tensor g = slice(in[5], -2, first, last);
    const Tensor for_shares = matmul(g, transposed(in[2]));
    const Tensor mean = sum(chain_both(for_shares, shares), -1, {.keepdim = true});
    const Tensor for_scores = chain_both(for_shares - mean, shares);
    const Tensor scaled = for_scores * in[4];
    if (attrs.wants(0)) for_query.push_back(matmul(scaled, in[1]));
    if (attrs.wants(1))
      add_term(for_key, matmul(transposed(scaled), slice(in[0], -2, first, last)));
    if (attrs.wants(2)) add_term(for_value, matmul(transposed(shares), g));
    if (attrs.wants(3)) for_mask.push_back(for_scores);
  });
  const auto all = [](const std::vector<Tensor>& blocks) {
    return blocks.empty() ? Tensor() : cat(blocks, -2);
  };
  return {all(for_query), for_key, for_value, all(for_mask)};
}

Specs check_attention_grad(Inputs in, const Attrs& /*attrs*/) {
  require_like("g", in[5], attended_shape(in), in[0].dtype());
  Specs specs;
  for (const Shape& shape :
       {in[0].shape(), in[1].shape(), in[2].shape(), scores_shape(in[0], in[1])})
    specs.emplace_back(shape, in[0].dtype());
  return specs;
}

void attention_rule(RuleCall& r) {
  Tensors gradients =
      call_all(op<"attention_grad">(),
               {r.input(0), r.input(1), r.input(2), r.input(3), r.input(4), r.grad()},
               {.exclusive = r.attrs().exclusive, .wanted = r.wanted()});
  for (std::size_t i = 0; i < gradients.size(); ++i) r.give(i, std::move(gradients[i]));
}

// The batch shape that the three broadcast to.
Shape check_heads(const Tensor& query, const Tensor& key, const Tensor& value) {
  require_dtype(query.dtype(), kFloats);
  require_one_dtype({query, key, value});
  if (std::min({query.dim(), key.dim(), value.dim()}) < 2 || query.size(-1) != key.size(-1) ||
      key.size(-2) != value.size(-2)) {
    fail(ErrorCode::kShape,
         "expected [..., queries, width], [..., keys, width] and [..., keys, any], got ",
         query.shape(), ", ", key.shape(), " and ", value.shape());
  }
  return common_batch(joined(common_batch(query.shape(), key.shape()), {1, 1}), value.shape());
}

Tensor scale_for(const Tensor& query, std::optional<double> scale) {
  return Operand(scale.value_or(1 / std::sqrt(std::max<int64_t>(query.size(-1), 1)))).tensor();
}

Tensor additive(const Tensor& mask, const Tensor& query) {
  if (mask.dtype() == kBool)
    return where(mask, zeros({}, {query.dtype(), query.device()}), -INFINITY);
  if (is_floating(mask.dtype())) return cast(mask, query.dtype());
  fail(ErrorCode::kDType, "the mask must be bool or floating, got ", mask.dtype());
}

Tensor for_each_query_head(const Tensor& x, const Tensor& query) {
  if (x.size(-3) > 0 && query.size(-3) % x.size(-3) == 0)
    return repeat_interleave(x, query.size(-3) / x.size(-3), -3);
  fail(ErrorCode::kShape, x.size(-3), " heads cannot share ", query.size(-3),
       " heads of queries equally");
}

// The op's inputs.
Tensors arranged(const Tensor& query, Tensor key, Tensor value, const AttentionOptions& options) {
  if (options.enable_gqa) key = for_each_query_head(key, query);
  if (options.enable_gqa) value = for_each_query_head(value, query);
  const Shape batch = check_heads(query, key, value);
  Tensors in{in_batch(batch, query), in_batch(batch, key), in_batch(batch, value), Tensor(),
             scale_for(query, options.scale)};
  if (!options.attn_mask.defined()) return in;
  const Shape shape = scores_shape(in[0], key);
  if (!broadcasts_to(options.attn_mask.shape(), shape)) {
    fail(ErrorCode::kShape, "a mask of shape ", options.attn_mask.shape(),
         " does not broadcast to the scores' ", shape);
  }
  in[3] = broadcast_to(additive(options.attn_mask, query), shape);
  return in;
}

Tensor attend_with(const Tensor& query, const Tensor& key, const Tensor& value,
                   const std::optional<Value>& mask, double dropout_p, bool is_causal,
                   std::optional<double> scale, bool enable_gqa) {
  if (!mask || !mask->is_sparse()) {
    return scaled_dot_product_attention(
        query, key, value,
        {mask ? mask->dense() : Tensor(), dropout_p, is_causal, scale, enable_gqa});
  }
  if (dropout_p != 0 || is_causal || enable_gqa) {
    fail(ErrorCode::kInvalidArgument, "a sparse mask takes no dropout_p, is_causal or enable_gqa");
  }
  return scaled_dot_product_attention(query, key, value, mask->sparse(), {scale});
}

}  // namespace

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options) {
  const CallScope scope("scaled_dot_product_attention");
  const Tensors in = arranged(query, key, value, options);
  if (options.dropout_p == 0)
    return call(op<"attention">(), borrow_all(in), {.exclusive = options.is_causal});
  const Tensor shares = shares_of({widened(in[0]), widened(in[1]), in[2], in[3], in[4]},
                                  options.is_causal, 0, query.size(-2));
  return cast(matmul(dropout(shares, {options.dropout_p}), widened(in[2])), query.dtype());
}

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const SparseTensor& attn_mask,
                                    const SparseAttentionOptions& options) {
  const CallScope scope("scaled_dot_product_attention");
  const Shape batch = check_heads(query, key, value);
  if (attn_mask.dim() == 2 && !batch.empty()) {
    std::vector<Tensor> heads(batch[0]);
    for (int64_t i = 0; i < batch[0]; ++i) {
      const auto of_head = [&](const Tensor& x) { return select(in_batch(batch, x), 0, i); };
      heads[i] = scaled_dot_product_attention(of_head(query), of_head(key), of_head(value),
                                              attn_mask, options);
    }
    return heads.empty() ? matmul(matmul(query, transposed(key)), value) : stack(heads);
  }
  const Tensor products =
      masked_matmul(widened(query), transposed(widened(key)), attn_mask).values();
  const Tensor bias = additive(attn_mask.values(), products);
  const SparseTensor scores =
      with_values(attn_mask, products * scale_for(query, options.scale) + bias);
  // A row whose entries are all masked out gets even shares first, and then none.
  const Tensor is_seen = bias != -INFINITY;
  const Tensor seen = sum(with_values(attn_mask, is_seen), -1, {.keepdim = true});
  const Tensor is_blind = sparse_mask(seen == 0, attn_mask).values();
  const SparseTensor shares =
      softmax(with_values(attn_mask, where(is_blind, 0, scores.values())), -1);
  return cast(matmul(with_values(attn_mask, where(is_seen, shares.values(), 0)), widened(value)),
              query.dtype());
}

Ops detail::attention_ops() {
  const Invoke forward = bind([](const Tensor& query, const Tensor& key, const Tensor& value,
                                 const MaybeTensor& mask, bool is_causal) {
    return scaled_dot_product_attention(query, key, value,
                                        {.attn_mask = mask, .is_causal = is_causal});
  });
  const Invoke backward = bind([](const Tensor& g, const Tensor& query, const Tensor& key,
                                  const Tensor& value, const MaybeTensor& mask, bool is_causal) {
    Tensors in = arranged(query, key, value, {mask});
    in.push_back(g);
    return call_all(op<"attention_grad">(), borrow_all(in), {.exclusive = is_causal});
  });
  return {
      {.name = "scaled_dot_product_attention",
       .function = {"query, key, value, attn_mask=None, dropout_p=0, is_causal=False, scale=None, "
                    "enable_gqa=False",
                    bind<attend_with>(), bind<attend_with>()},
       .dtypes = kFloats},
      building_block({.name = "attention",
                      .function = {"query, key, value, mask=None, is_causal=False", forward},
                      .traits = kComposedOffCpu,
                      .dtypes = kFloats,
                      .primitive = {.optional = input_bit(3),
                                    .check =
                                        [](Inputs in, const Attrs& /*attrs*/) {
                                          return one_output(attended_shape(in), in[0].dtype());
                                        },
                                    .composite = attention_composite,
                                    .saves = save_inputs,
                                    .backward = attention_rule,
                                    .batch = batch_in_front}}),
      {.name = "attention_grad",
       .function = {"g, query, key, value, mask=None, is_causal=False", backward},
       .traits = kBackward | kComposedOffCpu,
       .dtypes = kFloats,
       .primitive = {.optional = input_bit(3),
                     .check = check_attention_grad,
                     .composite = attention_grad_composite,
                     .batch = batch_in_front}},
  };
}

}  // namespace twingrad
