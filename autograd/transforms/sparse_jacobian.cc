#include "twingrad/autograd/transforms/sparse_jacobian.h"

#include <cmath>
#include <optional>

#include "twingrad/autograd/graph/dependence.h"
#include "twingrad/autograd/graph/recorder.h"
#include "twingrad/autograd/observe/capture.h"
#include "twingrad/autograd/primitives/binary.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/tape/linear_maps.h"
#include "twingrad/autograd/transforms/compression.h"
#include "twingrad/autograd/transforms/evaluation.h"
#include "twingrad/autograd/transforms/wiring.h"

namespace twingrad {
namespace detail {

struct JacobianPlan {
  const char* name;
  Function f;
  SparseJacobianOptions options;
  Shape input_shape;
  Compression compression;
  /// Whether the pattern came from built-in ops alone.
  bool is_certain;
  Wiring wiring{};
};

namespace {

Tensor real_output(const TensorVector& outputs) {
  Tensor y = only_output(outputs);
  require_dtype(y.dtype(), kFloats);
  return y;
}

JacobianPlan plan_for(const char* name, const Function& f, const Tensor& x,
                      const SparseJacobianOptions& options) {
  const CallScope scope(name);
  require_dtype(x.dtype(), kFloats);
  const OwnGradMode recording(true);
  Shape shape;
  bool may_go_forward = false;
  const Function watched = [&](const Tensor& variable) {
    const CallScope again(name);
    Tensor y = real_output(f({variable}));
    shape = {y.numel(), x.numel()};
    may_go_forward = may_push_forward({y}, {variable});
    return y;
  };
  const Tensor variable = as_constant(x).requires_grad_();
  if (!options.pattern.defined()) {
    const Equations equations = record(watched, {variable}, Recording::kDependents);
    Compression compression(jacobian_pattern(equations, x.device()), may_go_forward, x.device());
    return {name,
            f,
            options,
            x.shape(),
            std::move(compression),
            !has_custom_op(equations),
            wiring_of(equations)};
  }
  watched({variable});
  if (options.pattern.shape() != shape) {
    fail(ErrorCode::kShape, "the matrix has shape ", shape, ", but the pattern has shape ",
         options.pattern.shape());
  }
  return {name, f, options, x.shape(), {options.pattern, may_go_forward, x.device()}, false};
}

// Empty if the pattern no longer holds.
std::optional<Tensor> entries_at(const JacobianPlan& plan, const Tensor& x,
                                 const TransformOptions& options, bool checks) {
  // Under a recorder, an index may differ from run to run.
  std::optional<WiringCheck> wiring;
  if (checks && !plan.wiring.empty() && capture() == nullptr) wiring.emplace(plan.wiring);
  const Evaluation run(plan.name, plan.f, {x}, {}, options);
  if (wiring && !wiring->has_passed()) return std::nullopt;
  wiring.reset();
  const Tensor y = real_output(run.outputs);
  const SparsePattern& pattern = plan.compression.pattern;
  if (y.numel() != pattern.shape()[0]) return std::nullopt;
  const CompressedJacobian matrix(plan.compression, y, run.variables[0], run.create_graph);
  if (!checks || y.numel() == 0 || pattern.nnz() / y.numel() == x.numel()) return matrix.entries();
  // Under a recorder, the host cannot look.
  if (capture() != nullptr) return where(matrix.lacks_an_entry(), NAN, matrix.entries());
  if (matrix.may_lack_an_entry().item<bool>() && matrix.lacks_an_entry().item<bool>())
    return std::nullopt;
  return matrix.entries();
}

}  // namespace
}  // namespace detail

using namespace detail;

SparseTensor SparseJacobian::operator()(const Tensor& x, const TransformOptions& options) const {
  const JacobianPlan& plan = *plan_;
  const CallScope scope(plan.name);
  if (x.shape() != plan.input_shape) {
    fail(ErrorCode::kShape, "it was made for shape ", plan.input_shape, ", got ", x.shape(),
         "; make another for that");
  }
  require_dtype(x.dtype(), kFloats);
  if (const auto entries = entries_at(plan, x, options, plan.options.check_pattern))
    return make_sparse(pattern(), *entries, Layout::kCsr);
  const bool is_given = plan.options.pattern.defined();
  if (!is_given) {
    JacobianPlan fresh = plan_for(plan.name, plan.f, x, plan.options);
    fresh.wiring.clear();
    if (const auto entries = entries_at(fresh, x, options, !fresh.is_certain))
      return make_sparse(fresh.compression.pattern, *entries, Layout::kCsr);
  }
  fail(ErrorCode::kInvalidArgument, "the matrix has an entry outside the pattern; ",
       is_given ? "add it, or leave the pattern out to have it found"
                : "a custom op's derivative reaches further than its composite, so give a pattern",
       "; if rounding explains it, give {.check_pattern = false}");
}

const SparsePattern& SparseJacobian::pattern() const { return plan_->compression.pattern; }

std::int64_t SparseJacobian::colors() const {
  return plan_->compression.columns.count + plan_->compression.rows.count;
}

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
