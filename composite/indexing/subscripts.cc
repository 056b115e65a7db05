#include "twingrad/composite/indexing/subscripts.h"

#include <algorithm>

#include "twingrad/autograd/primitives/internal.h"
#include "twingrad/composite/family.h"
#include "twingrad/composite/index.h"
#include "twingrad/composite/indexing/put.h"
#include "twingrad/composite/indexing/writes.h"
#include "twingrad/composite/shape.h"

namespace twingrad {

using namespace detail;
using std::int64_t;

namespace {

using Subscripts = std::vector<Subscript>;

const Tensor* mask_in(const Subscript& subscript) {
  const auto* const tensor = subscript.get<Tensor>();
  return tensor != nullptr && tensor->dtype() == kBool ? tensor : nullptr;
}

bool has_ellipsis(const Subscripts& subscripts) {
  const auto count = std::count_if(subscripts.begin(), subscripts.end(),
                                   [](const Subscript& s) { return s.get<Ellipsis>() != nullptr; });
  if (count > 1) fail(ErrorCode::kIndex, "only one subscript may be an ellipsis");
  return count == 1;
}

// How many dims of `x` the subscripts name, apart from those under an ellipsis.
int64_t named_dims(const Tensor& x, const Subscripts& subscripts) {
  int64_t count = 0;
  for (const Subscript& s : subscripts) {
    if (s.get<NewAxis>() == nullptr && s.get<Ellipsis>() == nullptr)
      count += mask_in(s) != nullptr ? mask_in(s)->dim() : 1;
  }
  if (count <= x.dim()) return count;
  fail(ErrorCode::kIndex, "the subscripts name ", count, " dims, but shape ", x.shape(), " has ",
       x.dim());
}

Tensor sliced_by(const Tensor& x, int64_t dim, const Slice& s) {
  const int64_t size = x.size(dim);
  if (s.step == 0) fail(ErrorCode::kInvalidArgument, "the step of a slice must not be 0");
  const int64_t stride = std::clamp(s.step, -size - 1, size + 1);
  if (s.step > 0) return slice(x, dim, s.start.value_or(0), s.stop.value_or(size), {stride});
  const auto clamped = [size](int64_t i) {
    return std::clamp<int64_t>(i < 0 ? i + size : i, -1, size - 1);
  };
  const int64_t first = s.start ? clamped(*s.start) : size - 1;
  const int64_t length =
      ceil_div(std::max<int64_t>(first - (s.stop ? clamped(*s.stop) : -1), 0), -stride);
  return call(op<"slice">(), {x}, {.windows = {{dim, length > 0 ? first : 0, length, stride}}});
}

// The subscripts that are not tensors give a view, and the tensors then pick from its `dims`.
class Selection {
 public:
  Selection(const Tensor& x, const Subscripts& subscripts) : view_(x) {
    has_ellipsis(subscripts);
    const int64_t unnamed = x.dim() - named_dims(x, subscripts);
    bool follows_pick = false;
    for (const Subscript& s : subscripts) {
      // The picked dims stand where the subscripts do, or first if something stands between those.
      const bool picks = s.get<Tensor>() != nullptr || s.get<int64_t>() != nullptr;
      if (picks && !follows_pick) place_ = place_ ? 0 : dim_;
      follows_pick = picks;
      apply(s, unnamed);
    }
  }

  Tensor result() const {
    if (dims_.empty()) return view_;
    Tensor offsets = indices_[0];
    Dims places{*place_};
    for (std::size_t i = 1; i < dims_.size(); ++i) {
      offsets = offsets * view_.size(dims_[i]) + indices_[i];
      places.push_back(places.back() + 1);
    }
    const Tensor source = flatten(movedim(view_, dims_, places), {*place_, places.back()});
    Shape shape = joined(sizes_at(source.shape(), first_dims(*place_)), offsets.shape());
    shape.append(source.shape().begin() + *place_ + 1, source.shape().end());
    return reshape(index_select(source, *place_, flatten(offsets)), shape);
  }

 private:
  void apply(const Subscript& s, int64_t unnamed) {
    if (const auto* const position = s.get<int64_t>()) {
      view_ = select(view_, dim_, *position);
    } else if (const auto* const range = s.get<Slice>()) {
      view_ = sliced_by(view_, dim_++, *range);
    } else if (s.get<NewAxis>() != nullptr) {
      view_ = unsqueeze(view_, dim_++);
    } else if (s.get<Ellipsis>() != nullptr) {
      dim_ += unnamed;
    } else if (const Tensor* const mask = mask_in(s)) {
      add_mask(*mask);
    } else {
      const int64_t size = view_.size(dim_);
      add_index(checked_index(from_the_end(*s.get<Tensor>(), size), size));
    }
  }

  void add_mask(const Tensor& mask) {
    if (!std::equal(mask.shape().begin(), mask.shape().end(), view_.shape().begin() + dim_)) {
      fail(ErrorCode::kShape, "a mask of shape ", mask.shape(), " does not fit shape ",
           view_.shape(), " from dim ", dim_, " on");
    }
    view_ =
        mask.dim() == 0 ? unsqueeze(view_, dim_) : flatten(view_, {dim_, dim_ + mask.dim() - 1});
    add_index(flatten(nonzero(flatten(mask))));
  }

  void add_index(Tensor index) {
    indices_.push_back(std::move(index));
    dims_.push_back(dim_++);
  }

  Tensor view_;
  int64_t dim_ = 0;
  Dims dims_;
  std::vector<Tensor> indices_;
  std::optional<int64_t> place_;
};

}  // namespace

Tensor index(const Tensor& x, const Subscripts& subscripts) {
  const CallScope scope("index");
  return Selection(x, subscripts).result();
}

Tensor Tensor::operator[](const Subscript& subscript) const { return index(*this, {subscript}); }

Tensor Tensor::operator[](std::initializer_list<Subscript> subscripts) const {
  return index(*this, subscripts);
}

// The dims that no subscript names stay together as rows, and the rows are numbered.
Tensor index_put(const Tensor& x, const Subscripts& subscripts, const Operand& values,
                 const IndexPutOptions& options) {
  const CallScope scope("index_put");
  const int64_t named = has_ellipsis(subscripts) ? x.dim() : named_dims(x, subscripts);
  const Shape leading = sizes_at(x.shape(), first_dims(named));
  const Shape row = reduced_shape(x.shape(), first_dims(named), false);
  const Tensor source = values_for(x, values);
  // One value under a mask needs no count of the mask, which `vmap` could not give.
  const Tensor* const mask = subscripts.size() == 1 ? mask_in(subscripts[0]) : nullptr;
  if (mask != nullptr && mask->shape() == leading && source.dim() == 0 && !options.accumulate)
    return where(reshape(*mask, joined(leading, std::vector<int64_t>(row.size(), 1))), source, x);

  const int64_t count = checked_numel(leading);
  const Tensor targets = index(reshape(positions(count, x), leading), subscripts);
  const Tensor rows = reshape(x, {count, checked_numel(row)});
  const Tensor given =
      reshape(fitted(source, joined(targets.shape(), row)), {targets.numel(), rows.size(1)});
  return reshape(options.accumulate ? index_add(rows, 0, flatten(targets), given)
                                    : index_copy(rows, 0, flatten(targets), given),
                 x.shape());
}

Ops detail::subscript_ops() {
  return {
      {.name = "index", .function = {"x, indices", bind([](const Tensor& x, const Subscripts& at) {
                                       return index(x, at);
                                     })}},
      {.name = "index_put",
       .function = {"x, indices, values, accumulate=False",
                    bind([](const Tensor& x, const Subscripts& at, const Operand& values,
                            bool accumulate) { return index_put(x, at, values, {accumulate}); })}},
  };
}

}  // namespace twingrad
