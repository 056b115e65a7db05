#include "twingrad/composite/grids/grid.h"

#include <algorithm>

namespace twingrad::detail {

using std::int64_t;

Shape for_each_dim(const char* name, const Dims& given, int64_t count, int64_t least) {
  constexpr int64_t kMost = int64_t{1} << 30;
  const auto is_valid = [&](int64_t n) { return n >= least && n <= kMost; };
  if ((rank(given) != 1 && rank(given) != count) ||
      !std::all_of(given.begin(), given.end(), is_valid)) {
    fail(ErrorCode::kInvalidArgument, name, " must be ",
         count > 1 ? text("1 or ", count, " numbers") : "a number", " from ", least,
         " to 2^30, got ", given);
  }
  Shape each;
  for (int64_t d = 0; d < count; ++d) each.push_back(given[rank(given) == 1 ? 0 : d]);
  return each;
}

Shape grid_of(const Tensor& x, int64_t count) {
  if (x.dim() == count + 1 || x.dim() == count + 2)
    return std::vector(x.shape().end() - count, x.shape().end());
  fail(ErrorCode::kShape, "expected [samples, channels] or [channels], and then ", count,
       " dims of a grid; got shape ", x.shape());
}

int64_t span_within(int64_t padded, int64_t kernel, int64_t dilation) {
  const int64_t span = (kernel - 1) * dilation + 1;
  if (span <= padded) return span;
  fail(ErrorCode::kShape, "the kernel is larger than its input: it spans ", span,
       " positions, but the padded input has ", padded);
}

Taps::Taps(int64_t per_output, int64_t outputs)
    : shape_{per_output, outputs}, sources_(checked_numel(shape_)), weights_(sources_.size()) {}

void Taps::set(int64_t k, int64_t o, int64_t source, double weight) {
  sources_[k * shape_[1] + o] = source;
  weights_[k * shape_[1] + o] = weight;
}

Tensor Taps::read(const Tensor& x, int64_t dim) const {
  Shape shape = x.shape();
  shape[dim] = shape_[1];
  shape.insert(dim, shape_[0]);
  return reshape(index_select(x, dim, tensor(sources_, {.device = x.device()})), shape);
}

// A tap of weight 0 reads nothing, even where an inf or a NaN lies.
Tensor Taps::apply(const Tensor& x, int64_t dim) const {
  const Shape along = joined(shape_, std::vector<int64_t>(x.dim() - dim - 1, 1));
  return sum(chain_mul(tensor(weights_, along, {real_type(x.dtype()), x.device()}), read(x, dim)),
             dim);
}

}  // namespace twingrad::detail
