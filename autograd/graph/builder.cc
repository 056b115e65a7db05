#include "twingrad/autograd/graph/builder.h"

#include <algorithm>
#include <numeric>

#include "twingrad/autograd/op/dispatch.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/core/shape_rules.h"
#include "twingrad/core/transfer.h"

namespace twingrad::detail {
namespace {

using std::int64_t;

// Where each element of a view lies in its storage.
std::vector<int64_t> positions_of(const Array& view) {
  std::vector<int64_t> positions{view.offset()};
  for (int64_t d = 0; d < view.rank(); ++d) {
    std::vector<int64_t> longer;
    for (const int64_t first : positions) {
      for (int64_t i = 0; i < view.shape()[d]; ++i) longer.push_back(first + i * view.strides()[d]);
    }
    positions = std::move(longer);
  }
  return positions;
}

bool is_whole(const Array& view) {
  return view.is_contiguous() && view.numel() == view.whole().numel();
}

}  // namespace

void GraphBuilder::add_argument(const Tensor& x) {
  storages_[array_of(x).storage_id()] = {array_of(x), true};
  equations_.arguments.push_back(define(x, true, false));
}

void GraphBuilder::add_local(const Array& array) {
  storages_.try_emplace(array.storage_id(), Storage{array.whole()});
}

void GraphBuilder::add_equation(const Op& op, const Attrs& attrs, Inputs inputs,
                                const Tensors& outputs, bool is_stopped, bool varies) {
  Equation equation{&op, attrs, {}, {}, is_stopped};
  for (const Tensor& x : inputs) equation.inputs.push_back(value_of(x));
  const bool captures = any_is(&GraphValue::is_captured, equation.inputs);
  for (const Tensor& y : outputs)
    equation.outputs.push_back(y.defined() ? define(y, varies, captures) : kNoValue);
  equations_.list.push_back(std::move(equation));
}

const GraphBuilder::Known* GraphBuilder::find(const Array& array) const {
  const auto found = known_.find(array.id());
  return found != known_.end() && found->second.version == array.version() ? &found->second
                                                                           : nullptr;
}

ValueId GraphBuilder::source_of(const Array& array) const {
  if (const Known* const known = find(array)) return known->places[0].second;
  const auto storage = storages_.find(array.storage_id());
  return storage != storages_.end() ? storage->second.written : kNoValue;
}

bool GraphBuilder::is_captured(const Array& array) const {
  return computes(array) ? equations_.values[source_of(array)].is_captured
                         : !is_local(array) && !array.is_weak();
}

bool GraphBuilder::any_is(bool GraphValue::*mark, const ValueIds& ids) const {
  return std::any_of(ids.begin(), ids.end(),
                     [&](ValueId id) { return id != kNoValue && equations_.values[id].*mark; });
}

// An op such as `anchor` gives the array that it got another place.
ValueId GraphBuilder::define(const Tensor& x, bool varies, bool is_captured) {
  const auto id = static_cast<ValueId>(equations_.values.size());
  equations_.values.push_back({x.shape(), x.dtype(), varies, is_captured});
  const Array& array = array_of(x);
  if (find(array) == nullptr) known_[array.id()] = {array, array.version(), {}};
  known_[array.id()].places.emplace_back(edge_of(x), id);
  return id;
}

ValueId GraphBuilder::value_of(const Tensor& x) {
  if (!x.defined()) return kNoValue;
  const Array& array = array_of(x);
  const Edge& edge = edge_of(x);
  ValueId source = source_of(array);
  if (source == kNoValue) return add_constant(x);

  if (const Known* const known = find(array)) {
    const auto place =
        std::find_if(known->places.rbegin(), known->places.rend(), [&](const auto& other) {
          return other.first.node.get() == edge.node.get() && other.first.output == edge.output;
        });
    if (place != known->places.rend()) return place->second;

    source = emit(op<"broadcast_to">(), {.shape = x.shape()}, {source}, x.dtype());
  } else {
    if (edge.node && !edge.node->is_leaf()) {
      fail(ErrorCode::kNotWritable, "a result that requires gradients was written over in place; ",
           "use an op that returns a new tensor");
    }
    if (!is_whole(array)) source = select(source, positions_of(array), x.device());
    source = emit(op<"reshape">(), {.shape = x.shape()}, {source}, x.dtype());
    known_[array.id()] = {array, array.version(), {}};
  }
  known_[array.id()].places.emplace_back(edge, source);
  return source;
}

// A handle from outside is kept, so that each run reads what it shows then. A local one is not, or
// `h += y` would take it for shared.
ValueId GraphBuilder::add_constant(const Tensor& x) {
  const auto id = static_cast<ValueId>(equations_.values.size());
  const Array& array = array_of(x);
  const bool local = is_local(array);
  equations_.values.push_back(
      {x.shape(), x.dtype(), false, !local && !array.is_weak(),
       local ? TensorImpl::make(Array(array), Edge(edge_of(x)), false) : x});
  if (local) local_constants_[array.storage_id()].push_back(id);
  return id;
}

// An equation of the builder's own, which is stopped. Its result has `attrs.shape`.
ValueId GraphBuilder::emit(const Op& op, Attrs attrs, ValueIds inputs, DType dtype) {
  const auto id = static_cast<ValueId>(equations_.values.size());
  equations_.values.push_back({attrs.shape, dtype, any_is(&GraphValue::varies, inputs),
                               any_is(&GraphValue::is_captured, inputs)});

  equations_.list.push_back({&op, std::move(attrs), std::move(inputs), {id}, true});
  return id;
}

ValueId GraphBuilder::select(ValueId row, const std::vector<int64_t>& positions, Device device) {
  const Array index = Array::empty({std::ssize(positions)}, kInt64);
  std::copy(positions.begin(), positions.end(), index.data<int64_t>());
  const Array placed = transferred(index, device);
  add_local(placed);
  const ValueId list = add_constant(make_tensor(placed));
  return emit(op<"index_select">(), {.shape = index.shape()}, {row, list},
              equations_.values[row].dtype);
}

void GraphBuilder::add_write(const Op& op, Arrays inputs, const Array& target) {
  const Array whole = target.whole();
  const DType dtype = target.dtype();
  const bool is_recorded =
      computes(whole) ||
      std::any_of(inputs.begin(), inputs.end(), [&](const Array& x) { return computes(x); });
  ValueId written = kNoValue;
  if (is_recorded) {
    ValueIds operands;
    for (const Array& x : inputs) operands.push_back(value_of(make_tensor(x)));
    // A copy has one input. It becomes a tensor of the target's dtype and shape, and then a dense
    // one.
    const Attrs like_target{.shape = target.shape(), .dtype = dtype, .device = target.device()};
    if (operands.size() == 1) {
      const Attrs converted{.shape = inputs[0].shape(), .dtype = dtype, .device = target.device()};
      operands[0] = emit(detail::op<"broadcast_to">(), like_target,
                         {emit(op, converted, operands, dtype)}, dtype);
    }
    written = emit(detail::op<"reshape">(), {.shape = {target.numel()}},
                   {emit(op, like_target, operands, dtype)}, dtype);
  }
  if (is_recorded && !is_whole(target)) {
    const int64_t size = whole.numel();
    const ValueId old =
        emit(detail::op<"reshape">(), {.shape = {size}}, {value_of(make_tensor(whole))}, dtype);
    const ValueId both = emit(detail::op<"cat">(),
                              {.shape = {size + target.numel()},
                               .windows = {{0, 0, size}, {0, size, target.numel()}},
                               .dtype = dtype},
                              {old, written}, dtype);
    std::vector<int64_t> sources(size);
    std::iota(sources.begin(), sources.end(), 0);
    int64_t next = size;
    for (const int64_t position : positions_of(target)) sources[position] = next++;
    written = select(both, sources, target.device());
  }

  // The graph has read these before the write.
  for (const ValueId id : std::exchange(local_constants_[target.storage_id()], {})) {
    const Tensor copy = clone(Tensor(equations_.values[id].constant));
    equations_.values[id].constant = copy;
  }
  storages_[target.storage_id()].written = written;
}

bool GraphBuilder::is_any_shown() const {
  return std::any_of(storages_.begin(), storages_.end(), [&](const auto& entry) {
    const Array& whole = entry.second.whole;
    return varies(whole) && array_of(make_tensor(whole)).is_shown_elsewhere();
  });
}

Equations GraphBuilder::finish() {
  prune(equations_);
  return std::move(equations_);
}

}  // namespace twingrad::detail
