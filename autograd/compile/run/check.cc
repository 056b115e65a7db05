#include "twingrad/autograd/compile/run/check.h"

#include <algorithm>
#include <cmath>

#include "twingrad/autograd/compile/record/decode.h"
#include "twingrad/autograd/observe/rounding.h"
#include "twingrad/autograd/observe/twin_check.h"
#include "twingrad/autograd/op/dispatch.h"
#include "twingrad/core/fail.h"

namespace twingrad::detail::compiler {

namespace {

// Within this many roundings of a tensor's largest element, a difference is not worth a rerun.
constexpr double kPlainRounding = 16;

Array operand(const View& x, const Trace& trace, const Given& given,
              const std::vector<Array>& arrays) {
  if (!x.defined()) return {};
  const Buffer& buffer = trace[x];
  if (buffer.source == Buffer::kConstant) return buffer.constant;
  if (buffer.source == Buffer::kNumber) return number_at(buffer, given.numbers);
  return (buffer.is_computed() ? arrays : given.arrays)[x.buffer].view(x->shape, x->strides,
                                                                       x->offset);
}

// An array for each buffer that is kept. Observers see each kernel as an op.
std::vector<Array> unfused(const Trace& trace, const Given& given) {
  std::vector<Array> arrays(trace.buffers.size());
  const auto ends = trace.last_uses();
  for (std::size_t i = 0; i < ends.size(); ++i) {
    const Statement& s = trace.statements[i];
    SmallVector<Array, 6> in;
    Tensors inputs;
    for (const View& x : s.inputs) {
      in.push_back(operand(x, trace, given, arrays));
      inputs.push_back(x.defined() ? make_tensor(in.back()) : Tensor());
    }
    Specs specs;
    for (const View& y : s.outputs)
      specs.emplace_back(y->shape, y.defined() ? trace[y].dtype : kBool);
    Attrs attrs = s.kernel_attrs();
    if (s.payload >= 0) attrs.payload = given.payloads[s.payload];

    const Tensors outputs = run_now(*s.op, borrow_all(in), specs, attrs, trace[s.output()].device);
    Observer::notify_all({*s.op, borrow_all(inputs), attrs, outputs, false, false});
    for (std::size_t k = 0; k < outputs.size(); ++k) {
      if (outputs[k].defined()) arrays[s.outputs[k].buffer] = array_of(outputs[k]);
    }
    for (const BufferId id : ends[i]) arrays[id] = Array();
  }
  return arrays;
}

std::string difference(const Array& found, const Array& expected, Rerun rerun) {
  const Numbers reference = numbers_of(make_tensor(expected));
  const Numbers values = numbers_of(make_tensor(found));
  double largest = 0;
  for (const double x : reference)
    largest = std::isfinite(x) ? std::max(largest, std::abs(x)) : largest;
  const DType precision = is_differentiable(expected.dtype()) ? expected.dtype() : kFloat64;
  Tolerance tolerance(reference, precision, rerun);
  tolerance.widen(0, kPlainRounding * epsilon(precision) * largest);

  const std::vector<std::size_t> wrong = tolerance.outliers(values);
  if (wrong.empty()) return {};
  const Element ours(values, wrong[0], expected.shape(), expected.dtype());
  const Element theirs(reference, wrong[0], expected.shape(), expected.dtype());
  const auto [compiled, eager] = contrasted(ours.value, theirs.value);
  return text("a tensor of shape ", expected.shape(), " is ", compiled, " at ", ours.index,
              " when compiled, but ", eager, " from the same kernels one by one");
}

}  // namespace

std::string compare_with_unfused(const Record& record, const Given& given,
                                 std::vector<Array>& results) {
  const Observer::Pause unseen;
  const BackwardGuard path(Backward::kKernel);
  const Trace trace = decoded(record, {record.sizes, {}}, {given.numbers, {}});
  std::vector<Array> expected = unfused(trace, given);
  for (std::size_t k = 0; k < results.size(); ++k) {
    const std::int64_t id = record.kept[k];
    const auto rerun = [&](const Disturbance& /*in_force*/) {
      return numbers_of(make_tensor(unfused(trace, given)[id]));
    };
    std::string found = difference(results[k], expected[id], rerun);
    if (found.empty()) continue;
    for (std::size_t n = 0; n < results.size(); ++n)
      results[n] = std::move(expected[record.kept[n]]);
    return found;
  }
  return {};
}

}  // namespace twingrad::detail::compiler
