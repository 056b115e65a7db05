#include "twingrad/autograd/graph/interpreter.h"

#include <algorithm>
#include <optional>

#include "twingrad/autograd/graph/batching.h"
#include "twingrad/autograd/graph/recorder.h"
#include "twingrad/autograd/op/checks.h"
#include "twingrad/autograd/op/dispatch.h"
#include "twingrad/autograd/op/lists.h"
#include "twingrad/autograd/op/thread_state.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/primitives/shape.h"
#include "twingrad/core/containers/hash_tables.h"
#include "twingrad/core/random.h"
#include "twingrad/core/shape_rules.h"

namespace twingrad::detail {
namespace {

using std::int64_t;

Shape with_batch(int64_t size, Shape shape) {
  shape.insert(0, size);
  return shape;
}

Tensor sample_of(const Tensor& batch, int64_t k) {
  return contiguous(reshape(slice(batch, 0, k, k + 1), reduced_shape(batch.shape(), 0, false)));
}

// `rows` has a list for each of the outputs.
void add_row(std::vector<std::vector<Tensor>>& rows, const auto& outputs) {
  for (std::size_t n = 0; n < rows.size(); ++n) {
    if (outputs[n].defined())
      rows[n].push_back(reshape(outputs[n], with_batch(1, outputs[n].shape())));
  }
}

template <class List>
List stacked(const std::vector<std::vector<Tensor>>& rows) {
  List outputs;
  for (const std::vector<Tensor>& row : rows) outputs.push_back(row.empty() ? Tensor() : cat(row));
  return outputs;
}

class Interpreter {
 public:
  Interpreter(const Equations& equations, std::optional<int64_t> size)
      : equations_(equations), size_(size) {}

  /// Empty if the samples must take turns.
  std::optional<std::vector<Tensor>> run(const std::vector<Tensor>& arguments,
                                         const ValueHook& hook = {}) {
    for (const GraphValue& value : equations_.values) values_.push_back(value.constant);
    for (std::size_t i = 0; i < arguments.size(); ++i)
      values_[equations_.arguments[i]] = arguments[i];
    given_ = values_;
    const bool may_record = thread_state.grad_enabled;
    for (const Equation& equation : equations_.list) {
      const OwnGradMode mode(may_record && !equation.is_stopped);
      if (!step(equation)) return {};
      for (const ValueId id : equation.outputs) {
        if (hook && id != kNoValue) hook(values_[id]);
      }
    }
    std::vector<Tensor> results;
    for (const ValueId id : equations_.results) results.push_back(result(id, results));
    return results;
  }

 private:
  bool is_mapped(ValueId id) const {
    return size_ && id != kNoValue && equations_.values[id].varies;
  }

  bool step(const Equation& equation) {
    const Attrs& attrs = equation.attrs;
    BatchCall b{*equation.op, attrs == kNoAttrs ? kNoAttrs : attrs, size_.value_or(1)};
    for (const ValueId id : equation.inputs) {
      b.inputs.push_back(id == kNoValue ? Tensor() : values_[id]);
      b.is_mapped.push_back(is_mapped(id));
    }
    for (const ValueId id : equation.last_reads) values_[id] = Tensor();
    if (needs_other_layout(b)) b.inputs[0] = contiguous(b.inputs[0]);
    const bool is_batched = std::any_of(equation.outputs.begin(), equation.outputs.end(),
                                        [&](ValueId id) { return is_mapped(id); });
    Tensors outputs = is_idle_copy(equation, b) ? Tensors{contiguous(b.inputs[0])}
                      : is_batched              ? batched(equation, b)
                                                : call_for_sample(equation, b, b.inputs);
    if (outputs.empty()) return false;
    for (std::size_t k = 0; k < outputs.size(); ++k) {
      if (equation.outputs[k] != kNoValue) values_[equation.outputs[k]] = std::move(outputs[k]);
    }
    return true;
  }

  // A captured tensor may lie otherwise than it did in the recording.
  static bool needs_other_layout(const BatchCall& b) {
    const auto view = b.op.primitive.view;
    return view != nullptr && !b.is_mapped[0] && !array_of(b.inputs[0]).is_contiguous() &&
           !view(array_of(b.inputs[0]), b.attrs).defined();
  }

  // No value of a graph is ever written to, so a copy can change only the layout.
  bool is_idle_copy(const Equation& equation, const BatchCall& b) const {
    if (b.op.primitive.fusing.kind != Fusing::kCopy || array_of(b.inputs[0]).is_weak())
      return false;
    const GraphValue& from = equations_.values[equation.inputs[0]];
    const GraphValue& to = equations_.values[equation.outputs[0]];
    return from.dtype == to.dtype && from.shape == to.shape && from.varies == to.varies;
  }

  // An op whose payload holds state gets a new one for each call, and its backward op the same.
  Tensors call_for_sample(const Equation& equation, const BatchCall& b, const Tensors& inputs) {
    const void* const recorded = b.attrs.payload.address();
    if (const auto renew = b.op.primitive.renew_payload) renewed_[recorded] = renew(b.attrs);
    Tensors outputs;
    if (const auto found = renewed_.find(recorded); found == renewed_.end()) {
      outputs = call_all(b.op, borrow_all(inputs), b.attrs);
    } else {
      Attrs attrs = b.attrs;
      attrs.payload = found->second;
      outputs = call_all(b.op, borrow_all(inputs), attrs);
    }
    const auto is_as_recorded = [&](ValueId id, const Tensor& y) {
      return id == kNoValue || (y.defined() && y.shape() == equations_.values[id].shape &&
                                y.dtype() == equations_.values[id].dtype);
    };
    if (!std::equal(equation.outputs.begin(), equation.outputs.end(), outputs.begin(),
                    outputs.end(), is_as_recorded)) {
      fail(ErrorCode::kShape, "the shapes or dtypes of ", b.op.name,
           "'s results change from one run to the next; pad them, or use a loop");
    }
    return outputs;
  }

  Tensors batched(const Equation& equation, BatchCall& b) {
    Tensors outputs = b.op.has(kElementwise)            ? broadcasting(equation, b)
                      : b.op.primitive.batch != nullptr ? by_rule(equation, b)
                                                        : Tensors();
    if (!outputs.empty()) return outputs;
    return may_compose(b.op, would_record(borrow_all(b.inputs))) ? composed(b)
                                                                 : looped(equation, b);
  }

  Tensors by_rule(const Equation& equation, const BatchCall& b) {
    const Primitive& primitive = b.op.primitive;
    if (primitive.custom_kernel == nullptr) return primitive.batch(b);
    const void* const recorded = b.attrs.payload.address();
    Attrs attrs = b.attrs;
    if (primitive.renew_payload != nullptr) {
      attrs.payload = primitive.renew_payload(b.attrs);
    } else if (const auto found = renewed_.find(recorded); found != renewed_.end()) {
      attrs.payload = found->second;
    }
    Tensors outputs =
        primitive.batch({b.op, attrs, b.size, b.inputs, b.is_mapped, payload_uses(recorded) > 1});
    if (outputs.empty()) return outputs;
    if (primitive.renew_payload != nullptr) renewed_[recorded] = attrs.payload;
    require_batches(equation, outputs);
    return outputs;
  }

  int payload_uses(const void* payload) {
    if (payload_uses_.empty()) {
      for (const Equation& equation : equations_.list)
        ++payload_uses_[equation.attrs.payload.address()];
    }
    return payload_uses_[payload];
  }

  void require_batches(const Equation& equation, const Tensors& outputs) const {
    if (outputs.size() != equation.outputs.size()) {
      fail(ErrorCode::kInvalidArgument, "the batch rule of ", equation.op->name, " returned ",
           outputs.size(), " outputs, but the op has ", equation.outputs.size());
    }
    for (std::size_t k = 0; k < outputs.size(); ++k) {
      if (equation.outputs[k] == kNoValue) continue;
      const GraphValue& sample = equations_.values[equation.outputs[k]];
      require_like(text("output ", k, " of the batch rule of ", equation.op->name).c_str(),
                   outputs[k], with_batch(*size_, sample.shape), sample.dtype);
    }
  }

  Tensors broadcasting(const Equation& equation, BatchCall& b) const {
    int64_t rank = 0;
    for (std::size_t i = 0; i < b.inputs.size(); ++i)
      rank = b.inputs[i].defined() ? std::max(rank, b.sample_rank(i)) : rank;
    Tensors inputs;
    for (std::size_t i = 0; i < b.inputs.size(); ++i) inputs.push_back(b.aligned(i, rank));
    // Samples that differ only in the cotangent can share the slope.
    const bool shares_slope =
        b.op.has(kBackward) && b.maps_only_first(1) && thread_state.path == Backward::kKernel;
    const BackwardGuard path(shares_slope ? Backward::kComposite : thread_state.path);
    const bool keeps_dtype = inputs.size() == 2 && equation.outputs.size() == 1 &&
                             equations_.values[equation.outputs[0]].dtype == inputs[0].dtype();
    if (!keeps_dtype) return call_all(b.op, borrow_all(inputs), b.attrs);
    b.inputs.clear();  // After its last read, the first input can take the result.
    return {call_over(b.op, std::move(inputs[0]), inputs[1])};
  }

  static Tensors composed(const BatchCall& b) {
    std::vector<Tensor> batches;
    std::vector<Tensor> examples;
    for (std::size_t i = 0; i < b.inputs.size(); ++i) {
      if (b.is_mapped[i]) examples.push_back(sample_of(batches.emplace_back(b.inputs[i]), 0));
    }
    const auto composite = [&](const std::vector<Tensor>& samples) {
      Tensors inputs = b.inputs;
      for (std::size_t i = 0, next = 0; i < inputs.size(); ++i)
        inputs[i] = b.is_mapped[i] ? samples[next++] : inputs[i];
      const Tensors outputs = run_composite(b.op, borrow_all(inputs), b.attrs, samples[0].device());
      return std::vector<Tensor>(outputs.begin(), outputs.end());
    };
    return as_tensors(
        run_batched(record(composite, examples, Recording::kDependents), batches, b.size));
  }

  // A user's kernel may leave something for its rule in a C++ variable, which the next sample would
  // replace. So if the rule is among the later equations, there are no outputs.
  Tensors looped(const Equation& equation, const BatchCall& b) {
    if (b.op.primitive.renew_payload != nullptr && payload_uses(b.attrs.payload.address()) > 1)
      return {};
    std::vector<std::vector<Tensor>> rows(equation.outputs.size());
    for (int64_t k = 0; k < b.size; ++k) {
      Tensors inputs = b.inputs;
      for (std::size_t i = 0; i < inputs.size(); ++i)
        inputs[i] = b.is_mapped[i] ? sample_of(inputs[i], k) : inputs[i];
      add_row(rows, call_for_sample(equation, b, inputs));
    }
    return stacked<Tensors>(rows);
  }

  // Neither an argument, a constant nor another result shows its memory.
  Tensor result(ValueId id, const std::vector<Tensor>& earlier) const {
    if (id == kNoValue) return {};
    const Tensor& y = values_[id];
    if (size_ && !is_mapped(id)) return clone(broadcast_to(y, with_batch(*size_, y.shape())));
    const Array& array = array_of(y);
    const auto shows_it = [&](const Tensor& x) {
      return x.defined() && array_of(x).storage_id() == array.storage_id();
    };
    const bool is_own = array.is_contiguous() &&
                        !std::any_of(earlier.begin(), earlier.end(), shows_it) &&
                        !std::any_of(given_.begin(), given_.end(), shows_it);
    return is_own ? y : clone(y);
  }

  const Equations& equations_;
  const std::optional<int64_t> size_;
  std::vector<Tensor> values_;
  std::vector<Tensor> given_;
  HashMap<const void*, Payload> renewed_;
  HashMap<const void*, int> payload_uses_;
};

std::vector<Tensor> sample_by_sample(const Equations& equations, const std::vector<Tensor>& batches,
                                     int64_t size) {
  std::vector<std::vector<Tensor>> rows(equations.results.size());
  for (int64_t k = 0; k < size; ++k) {
    std::vector<Tensor> samples = batches;
    for (Tensor& x : samples) x = sample_of(x, k);
    add_row(rows, run_once(equations, samples));
  }
  return stacked<std::vector<Tensor>>(rows);
}

}  // namespace

std::vector<Tensor> run_once(const Equations& equations, const std::vector<Tensor>& arguments) {
  return run_hooked(equations, arguments, {});
}

std::vector<Tensor> run_hooked(const Equations& equations, const std::vector<Tensor>& arguments,
                               const ValueHook& hook) {
  return *Interpreter(equations, std::nullopt).run(arguments, hook);
}

std::vector<Tensor> run_batched(const Equations& equations, const std::vector<Tensor>& arguments,
                                int64_t size) {
  if (size > 0) {
    std::optional<std::vector<Tensor>> results = Interpreter(equations, size).run(arguments);
    return results ? std::move(*results) : sample_by_sample(equations, arguments, size);
  }
  std::vector<Tensor> results;
  for (const ValueId id : equations.results) {
    results.push_back(id == kNoValue ? Tensor()
                                     : zeros(with_batch(0, equations.values[id].shape),
                                             {equations.values[id].dtype, arguments[0].device()}));
  }
  return results;
}

}  // namespace twingrad::detail
