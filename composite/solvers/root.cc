#include "twingrad/composite/solvers/root.h"

#include "twingrad/autograd/graph/closure.h"
#include "twingrad/autograd/modes.h"
#include "twingrad/composite/family.h"
#include "twingrad/composite/shape.h"
#include "twingrad/composite/solvers/implicit.h"
#include "twingrad/kernels/table.h"

namespace twingrad {

using namespace detail;

namespace {

// The solvers see a complex tensor as pairs of real numbers.
Tensor as_pairs(const Tensor& x) { return is_complex(x.dtype()) ? stack({real(x), imag(x)}) : x; }
Tensor from_pairs(const Tensor& x, DType dtype) {
  return is_complex(dtype) ? complex(select(x, 0, 0), select(x, 0, 1)) : x;
}

// The solver needs its derivatives, whatever the caller's mode.
Closure real_closure(const char* name, const Function& f, const Tensor& example) {
  require_dtype(example.dtype(), kComputeInexact);
  const auto on_pairs = [&, caller = current_call](const Tensor& x) {
    const CallScope scope(caller);
    const Tensor y = only_output(f({from_pairs(x, example.dtype())}));
    require_like(text("the result of ", name).c_str(), y, example.shape(), example.dtype());
    return as_pairs(y);
  };
  const OwnGradMode recording(true);
  return closure_without_draws(on_pairs, {as_pairs(example)});
}

void require_limits(std::optional<double> tolerance, std::int64_t least_count) {
  if (!(tolerance.value_or(0) >= 0))
    fail(ErrorCode::kInvalidArgument, "the tolerance must be 0 or more, got ", *tolerance);
  if (least_count < 1)
    fail(ErrorCode::kInvalidArgument, "max_iterations and restart must be 1 or more");
}

// The op's inputs, with the closures' bodies in `problem`.
TensorVector posed(const Function& f, const Tensor& first, const LinearSolveOptions& options,
                   ImplicitProblem& problem) {
  require_limits(options.tolerance,
                 std::min(options.max_iterations.value_or(1), options.restart.value_or(1)));
  problem.krylov = {options.symmetric, options.tolerance, options.max_iterations, options.restart};
  const Closure closure = real_closure("the function", f, first);
  problem.f = closure.body;
  TensorVector inputs = TensorVector{as_pairs(first)} + closure.captured;
  if (!options.preconditioner || problem.kind != JacobianKind::kMatrixFree) return inputs;
  const Closure preconditioner = real_closure("the preconditioner", *options.preconditioner, first);
  problem.preconditioner = preconditioner.body;
  for (const Tensor& x : preconditioner.captured) inputs.push_back(as_constant(x));
  return inputs;
}

}  // namespace

Tensor linear_solve(const Function& apply, const Tensor& b, const LinearSolveOptions& options) {
  const CallScope scope("linear_solve");
  ImplicitProblem problem{{}, {}, JacobianKind::kMatrixFree, {}};
  const TensorVector inputs = posed(apply, b, options, problem);
  return from_pairs(solve_implicitly(problem, inputs), b.dtype());
}

Tensor root(const Function& f, const Tensor& guess, const RootOptions& options) {
  const CallScope scope("root");
  require_limits(options.tolerance, options.max_iterations);
  checked_array(guess);
  Tensor start = as_constant(guess);
  if (options.solver) {
    const OwnGradMode no_grad(false);
    start = only_output((*options.solver)({clone(start)}));
    require_like("the solver's answer", start, guess.shape(), guess.dtype());
    start = as_constant(start);
  }
  constexpr std::int64_t kMostDense = 1000;
  const bool is_dense = guess.numel() <= kMostDense && !options.linear.preconditioner;
  ImplicitProblem problem{
      {},
      {},
      options.jacobian.value_or(is_dense ? JacobianKind::kDense : JacobianKind::kMatrixFree),
      {},
      NewtonSettings{options.tolerance, options.max_iterations, options.line_search,
                     options.solver.has_value()}};
  const TensorVector inputs = posed(f, start, options.linear, problem);
  return from_pairs(solve_implicitly(problem, inputs), guess.dtype());
}

}  // namespace twingrad
