#include "twingrad/autograd/transforms/sparse_jacobian.h"

#include <cmath>
#include <numbers>

#include "twingrad/autograd/graph/dependence.h"
#include "twingrad/autograd/graph/recorder.h"
#include "twingrad/autograd/observe/capture.h"
#include "twingrad/autograd/op/dispatch.h"
#include "twingrad/autograd/primitives/binary.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/primitives/entries.h"
#include "twingrad/autograd/primitives/reduction.h"
#include "twingrad/autograd/primitives/shape.h"
#include "twingrad/autograd/primitives/unary.h"
#include "twingrad/autograd/tape/linear_maps.h"
#include "twingrad/autograd/transforms/evaluation.h"
#include "twingrad/autograd/transforms/stacked_passes.h"
#include "twingrad/core/sparse/coloring.h"
#include "twingrad/core/transfer.h"

namespace twingrad {
namespace detail {

using std::int64_t;

struct JacobianPlan {
  /// The columns or the rows, with the colour of each.
  struct Side {
    int64_t count;
    Array colors;
  };

  const char* name;
  Function f;
  SparseJacobianOptions options;
  Shape input_shape;
  SparsePattern pattern{};
  bool goes_forward = true;
  /// Whether the pattern came from built-in ops alone.
  bool is_certain = false;
  Side columns{};
  Side rows{};
  /// Where each entry lies in the results of all the passes, the forward ones first.
  Array positions{};
};

namespace {

Tensor real_output(const TensorVector& outputs) {
  Tensor y = only_output(outputs);
  require_dtype(y.dtype(), kFloats);
  return y;
}

JacobianPlan::Side side_of(const Colors& colors, Device device) {
  const Array labels = index_array({std::ssize(colors.of)});
  std::copy(colors.of.begin(), colors.of.end(), indices_in(labels));
  return {colors.count, transferred(labels, device)};
}

void add_colors(JacobianPlan& plan, Device device) {
  const Pattern& pattern = Pattern::of(plan.pattern);
  const auto [columns, rows] = coloring_of(pattern, !plan.goes_forward);
  const int64_t height = pattern.shape()[0];
  const int64_t width = pattern.shape()[1];
  const Coordinates entries = pattern.coordinates();
  const Array positions = index_array({pattern.count()});
  for (int64_t n = 0; n < pattern.count(); ++n) {
    const int64_t i = entries.along(0)[n];
    const int64_t j = entries.along(1)[n];
    indices_in(positions)[n] = rows.of[i] == Colors::kNone
                                   ? columns.of[j] * height + i
                                   : columns.count * height + rows.of[i] * width + j;
  }
  plan.columns = side_of(columns, device);
  plan.rows = side_of(rows, device);
  plan.positions = transferred(positions, device);
}

JacobianPlan plan_for(const char* name, const Function& f, const Tensor& x,
                      const SparseJacobianOptions& options) {
  const CallScope scope(name);
  require_dtype(x.dtype(), kFloats);
  const OwnGradMode recording(true);
  JacobianPlan plan{name, f, options, x.shape(), options.pattern};
  Shape shape;
  const Function watched = [&](const Tensor& variable) {
    const CallScope again(name);
    Tensor y = real_output(f({variable}));
    shape = {y.numel(), x.numel()};
    plan.goes_forward = may_push_forward({y}, {variable});
    return y;
  };
  const Tensor variable = as_constant(x).requires_grad_();
  if (plan.pattern.defined()) {
    watched({variable});
  } else {
    const Equations equations = record(watched, {variable}, Recording::kDependents);
    plan.pattern = jacobian_pattern(equations, x.device());
    plan.is_certain = !has_custom_op(equations);
  }
  if (plan.pattern.shape() != shape) {
    fail(ErrorCode::kShape, "the matrix has shape ", shape, ", but the pattern has shape ",
         plan.pattern.shape());
  }
  add_colors(plan, x.device());
  return plan;
}

// One run of a plan's function, and the products with its Jacobian.
class Linearized {
 public:
  Linearized(const JacobianPlan& plan, const Tensor& x, const TransformOptions& options)
      : plan_(plan),
        run_(plan.name, plan.f, {x}, {}, options),
        x_(run_.variables[0]),
        y_(real_output(run_.outputs)) {}

  bool has_planned_shape() const { return y_.numel() == plan_.pattern.shape()[0]; }

  Tensor entries() const {
    TensorVector products;
    if (plan_.columns.count > 0) products.push_back(passes(plan_.columns, true));
    if (plan_.rows.count > 0) products.push_back(passes(plan_.rows, false));
    if (products.empty()) return zeros({0}, {x_.dtype(), x_.device()});
    return take_rows(products.size() == 1 ? products[0] : cat(products), plan_.positions);
  }

  // Whether the Jacobian and these entries give different products with one more vector, by more
  // than half the digits. The multiples of the golden ratio make that vector, so no two of its
  // elements are alike.
  Tensor lacks_an_entry(const Tensor& entries) const {
    const bool forward = plan_.goes_forward;
    const Tensor& source = forward ? x_ : y_;
    const Tensor steps = cast(element_numbers(source), kFloat64) * std::numbers::phi;
    const Tensor v = cast(1 + steps - floor(steps), source.dtype());
    const Tensor whole = cast(product(v, forward, false), compute_type(x_.dtype()));

    const Pattern& pattern = Pattern::of(plan_.pattern);
    const auto along = [&](int64_t dim) {
      return make_tensor(pattern.on(x_.device(), pattern.offsets({dim})));
    };
    const Tensor terms =
        cast(as_constant(entries), whole.dtype()) *
        call(op<"index_select">(), {cast(reshape(v, {-1}), whole.dtype()), along(forward ? 1 : 0)},
             {.shape = entries.shape()});
    const auto summed = [&](const Tensor& t) {
      return call(op<"index_select_adjoint">(), {t, along(forward ? 0 : 1)},
                  {.shape = {whole.numel()}});
    };
    const Tensor size = summed(abs(terms));
    const double share = std::sqrt(epsilon(coarser(x_.dtype(), y_.dtype())));
    return amax(abs(reshape(whole, {-1}) - summed(terms)) > share * (size + mean(size)));
  }

 private:
  Tensor product(const Tensor& v, bool forward, bool recorded) const {
    return forward ? push_forward({y_}, {x_}, {v}, recorded)[0]
                   : pull_back({y_}, {x_}, {v}, recorded)[0];
  }

  Tensor passes(const JacobianPlan::Side& side, bool forward) const {
    const Tensor& source = forward ? x_ : y_;
    const Tensor labels =
        reshape(make_tensor(transferred(side.colors, source.device())), source.shape());
    const auto pass = [&](const Tensor& color) {
      return product(ones_where(labels, color, source), forward, run_.create_graph);
    };
    const Tensor found = stacked_passes(pass, side.count, {source.device(), run_.create_graph})[0];
    return cast(reshape(found, {found.numel()}), x_.dtype());
  }

  const JacobianPlan& plan_;
  const Evaluation run_;
  const Tensor x_;
  const Tensor y_;
};

SparseTensor evaluated(const JacobianPlan& plan, const Tensor& x, const TransformOptions& options,
                       bool is_fresh) {
  const CallScope scope(plan.name);
  if (x.shape() != plan.input_shape) {
    fail(ErrorCode::kShape, "it was made for shape ", plan.input_shape, ", got ", x.shape(),
         "; make another for that");
  }
  require_dtype(x.dtype(), kFloats);
  const bool is_given = plan.options.pattern.defined();
  {
    const Linearized run(plan, x, options);
    if (run.has_planned_shape()) {
      Tensor entries = run.entries();
      const Shape& shape = plan.pattern.shape();
      bool holds = (is_fresh && plan.is_certain) || !plan.options.check_pattern || shape[0] == 0 ||
                   shape[1] == 0;
      if (!holds && capture() != nullptr) {
        // The host cannot look.
        entries = where(run.lacks_an_entry(entries), NAN, entries);
        holds = true;
      }
      if (holds || !run.lacks_an_entry(entries).item<bool>())
        return make_sparse(plan.pattern, entries, Layout::kCsr);
    }
  }
  if (is_given || is_fresh) {
    fail(ErrorCode::kInvalidArgument, "the matrix has an entry outside the pattern; ",
         is_given
             ? "add it, or leave the pattern out to have it found"
             : "a custom op's derivative reaches further than its composite, so give a pattern",
         "; if rounding explains it, give {.check_pattern = false}");
  }
  return evaluated(plan_for(plan.name, plan.f, x, plan.options), x, options, true);
}

}  // namespace
}  // namespace detail

using namespace detail;

SparseTensor SparseJacobian::operator()(const Tensor& x, const TransformOptions& options) const {
  return evaluated(*plan_, x, options, false);
}

const SparsePattern& SparseJacobian::pattern() const { return plan_->pattern; }

std::int64_t SparseJacobian::colors() const { return plan_->columns.count + plan_->rows.count; }

SparseJacobian sparse_jacobian(const Function& f, const Tensor& x,
                               const SparseJacobianOptions& options) {
  return SparseJacobian(std::make_shared<JacobianPlan>(plan_for("sparse_jacobian", f, x, options)));
}

SparseJacobian sparse_hessian(const Function& f, const Tensor& x,
                              const SparseJacobianOptions& options) {
  const auto gradient = [f](const Tensor& at) {
    return Evaluation("sparse_hessian", f, {at}, {}, {}).gradient(true)[0];
  };
  return SparseJacobian(
      std::make_shared<JacobianPlan>(plan_for("sparse_hessian", gradient, x, options)));
}

}  // namespace twingrad
