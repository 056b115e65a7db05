#include "twingrad/autograd/transforms/compression.h"

#include <cmath>
#include <numbers>

#include "twingrad/autograd/op/dispatch.h"
#include "twingrad/autograd/op/promotion.h"
#include "twingrad/autograd/primitives/binary.h"
#include "twingrad/autograd/primitives/chain.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/primitives/entries.h"
#include "twingrad/autograd/primitives/index.h"
#include "twingrad/autograd/primitives/reduction.h"
#include "twingrad/autograd/primitives/shape.h"
#include "twingrad/autograd/primitives/unary.h"
#include "twingrad/autograd/tape/linear_maps.h"
#include "twingrad/autograd/tape/tangents.h"
#include "twingrad/autograd/transforms/stacked_passes.h"
#include "twingrad/core/sparse/coloring.h"
#include "twingrad/core/transfer.h"

namespace twingrad::detail {
namespace {

using std::int64_t;

Compression::Side side_of(bool is_forward, const Colors& colors, Device device) {
  const Array labels = index_array({std::ssize(colors.of)});
  std::copy(colors.of.begin(), colors.of.end(), indices_in(labels));
  return {is_forward, colors.count, transferred(labels, device)};
}

// A number in [0, 1) for each element, from the multiples of the golden ratio. Those of neighbours
// lie far apart.
Tensor scattered_fractions(const Tensor& x) {
  const Tensor steps = cast(element_numbers(x), kFloat64) * std::numbers::phi;
  return steps - floor(steps);
}

int64_t weight_count(const Tensor& x) { return is_half(x.dtype()) ? 4 : 16; }

// Powers of two, of either sign, by which a floating number is multiplied without rounding. Each
// element's stands for one digit of its number: that whose unit is `place`.
Tensor exact_weights(const Tensor& x, int64_t place) {
  const int64_t count = weight_count(x);
  std::vector<double> weights;
  for (int k = 0; k < count / 2; ++k)
    weights.insert(weights.end(), {std::ldexp(1, k), -std::ldexp(1, k)});
  const Tensor choices = div(reshape(element_numbers(x), {-1}), place, {Rounding::kFloor}) % count;
  const Tensor listed = tensor(weights, {count}, {x.dtype(), x.device()});
  return reshape(index_select(listed, 0, choices), x.shape());
}

}  // namespace

Compression::Compression(SparsePattern entries, bool may_go_forward, Device device)
    : pattern(std::move(entries)) {
  const Coloring coloring = coloring_of(Pattern::of(pattern), !may_go_forward);
  const int64_t height = pattern.shape()[0];
  const int64_t width = pattern.shape()[1];
  const Coordinates at = Pattern::of(pattern).coordinates();
  const Array places = index_array({pattern.nnz()});
  for (int64_t n = 0; n < pattern.nnz(); ++n) {
    const int64_t i = at.along(0)[n];
    const int64_t j = at.along(1)[n];
    indices_in(places)[n] = coloring.rows.of[i] == Colors::kNone
                                ? coloring.columns.of[j] * height + i
                                : coloring.columns.count * height + coloring.rows.of[i] * width + j;
  }
  columns = side_of(true, coloring.columns, device);
  rows = side_of(false, coloring.rows, device);
  positions = transferred(places, device);
}

CompressedJacobian::CompressedJacobian(const Compression& compression, Tensor y, Tensor x,
                                       bool create_graph)
    : compression_(compression), y_(std::move(y)), x_(std::move(x)) {
  TensorVector products;
  for (const Compression::Side* side : {&compression.columns, &compression.rows}) {
    if (side->count > 0) products.push_back(passes(*side, create_graph));
  }
  entries_ = products.empty() ? zeros({0}, {x_.dtype(), x_.device()})
                              : take_rows(products.size() == 1 ? products[0] : cat(products),
                                          compression.positions);
}

Tensor CompressedJacobian::labels_of(const Compression::Side& side) const {
  const Tensor& source = source_of(side.is_forward);
  return reshape(make_tensor(transferred(side.colors, source.device())), source.shape());
}

Tensor CompressedJacobian::product(const Tensor& v, bool forward, bool recorded) const {
  return forward ? push_forward({y_}, {x_}, {v}, recorded)[0]
                 : pull_back({y_}, {x_}, {v}, recorded)[0];
}

Tensor CompressedJacobian::passes(const Compression::Side& side, bool create_graph) const {
  const Tensor labels = labels_of(side);
  const auto pass = [&](const Tensor& color) {
    const Tensor v = ones_where(labels, color, source_of(side.is_forward));
    return TensorVector{product(v, side.is_forward, create_graph)};
  };
  const auto all = [&] {
    return stacked_passes(pass, side.count, {labels.device(), create_graph});
  };
  const Tensor found = (side.is_forward ? with_zero_slopes(all) : all())[0];
  return cast(reshape(found, {found.numel()}), x_.dtype());
}

Tensor CompressedJacobian::sparse_product(const Tensor& values, const Tensor& v,
                                          bool forward) const {
  const Pattern& pattern = Pattern::of(compression_.pattern);
  const auto along = [&](int64_t dim) {
    return make_tensor(pattern.on(x_.device(), pattern.offsets({dim})));
  };
  const Tensor factors =
      call(op<"index_select">(), {cast(reshape(v, {-1}), values.dtype()), along(forward ? 1 : 0)},
           {.shape = values.shape()});
  return call(op<"index_select_adjoint">(), {chain_mul(factors, values), along(forward ? 0 : 1)},
              {.shape = {source_of(!forward).numel()}});
}

// For each element of the product with v: by how much the entries miss it, beyond half the digits
// of those in its own line.
Tensor CompressedJacobian::excess(const Tensor& v, bool forward) const {
  const Tensor values = widened(as_constant(entries_));
  const Tensor whole = cast(reshape(product(v, forward, false), {-1}), values.dtype());
  const Tensor sizes = sparse_product(abs(values), ones_like(v), forward);
  const double precision = epsilon(coarser(x_.dtype(), y_.dtype()));
  const double least = smallest_normal(values.dtype()) / epsilon(values.dtype());
  return abs(whole - sparse_product(values, v, forward)) - (std::sqrt(precision) * sizes + least);
}

Tensor CompressedJacobian::may_lack_an_entry() const {
  const bool forward = compression_.columns.count > 0;
  const Tensor& source = source_of(forward);
  const Tensor v = cast(1 + scattered_fractions(source), source.dtype());
  return logical_not(amax(excess(v, forward)) <= 0);
}

// If the pattern is right, only one column of a colour reaches each row. A weight on that column
// then scales the row's product, and all its rounding errors, exactly. Two columns differ in some
// digit, so a second one that reaches the row shows in one of the rounds.
Tensor CompressedJacobian::lacks_an_entry() const {
  Tensor found = zeros({}, {kBool, x_.device()});
  for (const Compression::Side* side : {&compression_.columns, &compression_.rows}) {
    if (side->count == 0) continue;
    const Tensor labels = labels_of(*side);
    const Tensor& source = source_of(side->is_forward);
    const Tensor long_rows = reshape(labels_of(compression_.rows), {-1}) != Colors::kNone;
    for (int64_t place = 1; place == 1 || place < source.numel(); place *= weight_count(source)) {
      const Tensor weights = exact_weights(source, place);
      const auto pass = [&](const Tensor& color) {
        Tensor misses = excess(where(labels == color, weights, 0), side->is_forward);
        if (side->is_forward) misses = where(long_rows, 0, misses);
        return TensorVector{amax(logical_and(misses > 0, isfinite(misses)))};
      };
      found = logical_or(found, amax(stacked_passes(pass, side->count, {labels.device()})[0]));
    }
  }
  return found;
}

}  // namespace twingrad::detail
