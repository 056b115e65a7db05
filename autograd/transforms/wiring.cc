#include "twingrad/autograd/transforms/wiring.h"

#include "twingrad/autograd/op/copies.h"
#include "twingrad/core/sparse/matrix.h"

namespace twingrad::detail {

namespace {

bool is_index_of(const Op& op, const Tensor& x) {
  return x.defined() && is_integer(x.dtype()) && !array_of(x).is_weak() && !op.has(kElementwise) &&
         op.primitive.view == nullptr;
}

// Undefined unless the op multiplies by a sparse matrix.
Array coordinates_in(const Attrs& attrs) {
  return attrs.payload.holds<MatrixPattern>() ? attrs.payload.as<MatrixPattern>().entries().array()
                                              : Array();
}

}  // namespace

Wiring wiring_of(const Equations& equations) {
  Wiring wiring;
  for (const Equation& equation : equations.list) {
    if (equation.is_stopped) continue;
    for (const ValueId id : equation.inputs) {
      if (id != kNoValue && is_index_of(*equation.op, equations.values[id].constant))
        wiring.push_back(copy_of(array_of(equations.values[id].constant)));
    }
    if (Array entries = coordinates_in(equation.attrs); entries.defined())
      wiring.push_back(std::move(entries));
  }
  return wiring;
}

void WiringCheck::observe(const Call& call) {
  if (call.inlined) return;
  for (const Tensor& x : call.inputs) {
    if (is_index_of(call.op, x)) match(array_of(x));
  }
  match(coordinates_in(call.attrs));
}

void WiringCheck::match(const Array& seen) {
  if (has_passed() || !seen.defined()) return;
  const Array& next = expected_[matched_];
  if (seen.id() == next.id() ||
      (seen.shape() == next.shape() && seen.dtype() == next.dtype() && same_bits(seen, next)))
    ++matched_;
}

}  // namespace twingrad::detail
