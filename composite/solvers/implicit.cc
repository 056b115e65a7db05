#include "twingrad/composite/solvers/implicit.h"

#include "twingrad/autograd/graph/body_run.h"
#include "twingrad/autograd/tape/linear_maps.h"
#include "twingrad/autograd/transforms/derivatives.h"
#include "twingrad/autograd/transforms/sparse_jacobian.h"
#include "twingrad/autograd/transforms/stacked_passes.h"
#include "twingrad/autograd/transforms/vmap.h"
#include "twingrad/composite/family.h"
#include "twingrad/composite/linalg/linalg.h"
#include "twingrad/composite/linalg/matrices.h"
#include "twingrad/composite/solvers/rounding.h"
#include "twingrad/composite/sparse.h"
#include "twingrad/composite/statistics.h"

namespace twingrad::detail {

namespace {

using std::int64_t;
using std::size_t;

enum class Linearized { kJacobian, kTransposed };

const ImplicitProblem& problem_in(const Attrs& attrs) {
  return attrs.payload.as<ImplicitProblem>();
}

// The op's inputs after the first.
struct Parameters {
  Parameters(const ImplicitProblem& problem, const TensorVector& inputs)
      : of_f(part_of(inputs, 1, problem.f->equations.arguments.size())),
        of_preconditioner(part_of(inputs, of_f.size() + 1, inputs.size())) {}

  TensorVector of_f;
  TensorVector of_preconditioner;
};

// A body of (v, x, θ) that multiplies v by the Jacobian of `f` at x, or by its transpose.
SharedBody linearized(const Body& f, Linearized kind, const Tensor& x, const TensorVector& theta) {
  const bool create_graph = is_grad_enabled();
  const auto product = [&](const TensorVector& arguments) {
    const TensorVector y = f(part_of(arguments, 1, arguments.size()));
    return kind == Linearized::kJacobian
               ? push_forward(y, {arguments[1]}, {arguments[0]}, create_graph)
               : pull_back(y, {arguments[1]}, {arguments[0]}, create_graph);
  };
  return f.derived({"linearized", {static_cast<int64_t>(kind)}}, product, [&] {
    return TensorVector{zeros_like(x), x} + theta;
  });
}

// A body as a function of its first argument, with that and the result in another shape.
LinearMap bound(const Body& body, const TensorVector& others, Device device) {
  return [&body, others, run = std::make_shared<BodyRun>(body, device)](const Tensor& x) {
    return reshape((*run)(TensorVector{reshape(x, body.argument(0).shape)} + others)[0], x.shape());
  };
}

// In the solvers below, `b` has a row for each system.
Tensor solve_densely(const Body& map, const TensorVector& others, const Tensor& b,
                     bool is_transposed) {
  const Tensor labels = broadcast_to(positions(b.size(1), b), b.shape());
  const auto column = [&](const Tensor& number) {
    const Tensor unit = reshape(ones_where(labels, number, b), map.argument(0).shape);
    return TensorVector{reshape(map(TensorVector{unit} + others)[0], b.shape())};
  };
  const Tensor columns = stacked_passes(column, b.size(1), {b.device()})[0];
  const Tensor matrices = permute(columns, is_transposed ? Dims{1, 0, 2} : Dims{1, 2, 0});
  const Tensor is_needed = as_matrices(any(b != 0, 1));
  return squeeze(solve(where(is_needed, matrices, identity_for(matrices)), unsqueeze(b, -1)), -1);
}

// For the Jacobian of a body in its first argument, whose pattern is found once.
class SparseSolver {
 public:
  SparseSolver(const Body& f, const TensorVector& others)
      : f_([&f, others](const Tensor& x) {
          return f(TensorVector{reshape(x, f.argument(0).shape)} + others);
        }) {}

  Tensor operator()(const Tensor& x, const Tensor& b) {
    if (!any(b != 0).item<bool>()) return clone(b);
    if (!jacobian_) jacobian_ = sparse_jacobian(f_, x);
    return reshape(solve((*jacobian_)(x, {.create_graph = false}), flatten(b)), b.shape());
  }

 private:
  Function f_;
  std::optional<SparseJacobian> jacobian_;
};

Tensor solve_iteratively(const ImplicitProblem& problem, const Body& map,
                         const TensorVector& others, const Parameters& parameters, const Tensor& b,
                         double enough) {
  KrylovSettings settings = problem.krylov;
  settings.enough = enough;
  const LinearMap precondition =
      problem.preconditioner
          ? bound(*problem.preconditioner, parameters.of_preconditioner, b.device())
          : nullptr;
  return reshape(krylov_solve(bound(map, others, b.device()), precondition, flatten(b), settings),
                 b.shape());
}

Tensor find_root(const ImplicitProblem& problem, const Parameters& parameters,
                 const Tensor& guess) {
  constexpr double kEnoughForAStep = 1e-4;
  const Body& f = *problem.f;
  SparseSolver solve_sparsely(f, parameters.of_f);
  const auto step = [&](const Tensor& rows, const Tensor& residual) {
    if (problem.kind == JacobianKind::kSparse) return solve_sparsely(rows, residual);
    const Tensor x = reshape(rows, f.argument(0).shape);
    const TensorVector others = TensorVector{x} + parameters.of_f;
    // The transpose needs no forward mode, which a custom op may lack.
    if (problem.kind == JacobianKind::kDense)
      return solve_densely(*linearized(f, Linearized::kTransposed, x, parameters.of_f), others,
                           residual, true);
    const Linearized kind =
        problem.krylov.symmetric ? Linearized::kTransposed : Linearized::kJacobian;
    return solve_iteratively(problem, *linearized(f, kind, x, parameters.of_f), others, parameters,
                             residual, kEnoughForAStep);
  };
  const auto rounding = [&](const Tensor& rows) {
    const TensorVector arguments =
        TensorVector{reshape(rows, f.argument(0).shape)} + parameters.of_f;
    return reshape(rounding_of(f, arguments, 1), rows.shape());
  };
  return newton(bound(f, parameters.of_f, guess.device()), rounding, step, guess, *problem.newton);
}

Tensors implicit_kernel(Inputs in, const Attrs& attrs) {
  const Sealed sealed;
  const ImplicitProblem& problem = problem_in(attrs);
  TensorVector inputs;
  for (const Tensor& x : in) inputs.push_back(contiguous(as_constant(x)));
  if (inputs[0].numel() == 0) return {clone(inputs[0])};
  const Parameters parameters(problem, inputs);
  const Tensor rows = reshape(inputs[0], {problem.systems, -1});
  const Body& f = *problem.f;
  const Tensor x = problem.newton ? find_root(problem, parameters, rows)
                   : problem.kind == JacobianKind::kDense
                       ? solve_densely(f, parameters.of_f, rows, false)
                   : problem.kind == JacobianKind::kSparse
                       ? SparseSolver(f, parameters.of_f)(zeros_like(rows), rows)
                       : solve_iteratively(problem, f, parameters.of_f, parameters, rows, 0);
  return {clone(reshape(x, inputs[0].shape()))};
}

// One that has no derivative stays as it is, which can only slow the solver down.
void transpose_if_possible(SharedBody& preconditioner, const Tensor& x, TensorVector& captured) {
  const OwnGradMode may_be_transposed_again(true);
  try {
    preconditioner = linearized(*preconditioner, Linearized::kTransposed, x, captured);
    captured.insert(captured.begin(), zeros_like(x));
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kNoGradient && error.code() != ErrorCode::kNotCompilable) throw;
  }
}

// What both rules start from.
struct Solution {
  explicit Solution(const RuleCall& r)
      : problem(problem_in(r.attrs())), x(r.output()), parameters(problem, inputs_of(r)) {}

  static TensorVector inputs_of(const RuleCall& r) {
    TensorVector inputs;
    for (size_t i = 0; i < r.input_count(); ++i) inputs.push_back(r.input(i));
    return inputs;
  }

  // The transposed system is not the system itself, even where that is symmetric: their derivatives
  // for θ may differ.
  Tensor solve(Linearized kind, const Tensor& b) const {
    ImplicitProblem linear = problem;
    linear.newton.reset();
    {
      // A sparse matrix comes from the body's own derivative.
      const OwnGradMode mode(is_grad_enabled() || problem.kind == JacobianKind::kSparse);
      linear.f = linearized(*problem.f, kind, x, parameters.of_f);
    }
    TensorVector for_preconditioner = parameters.of_preconditioner;
    if (problem.preconditioner && kind == Linearized::kTransposed && !problem.krylov.symmetric)
      transpose_if_possible(linear.preconditioner, x, for_preconditioner);
    return solve_implicitly(linear, TensorVector{b, x} + parameters.of_f + for_preconditioner);
  }

  // The residual at x, as a function of the parameters that `chooses` picks. Those go to `chosen`.
  template <class Chooses>
  Function residual(const Chooses& chooses, std::vector<size_t>& chosen,
                    TensorVector& values) const {
    for (size_t i = 1; i <= parameters.of_f.size(); ++i) {
      if (!chooses(i)) continue;
      chosen.push_back(i);
      values.push_back(parameters.of_f[i - 1]);
    }
    return [this, &chosen](const TensorVector& varied) {
      TensorVector arguments = TensorVector{x} + parameters.of_f;
      for (size_t j = 0; j < chosen.size(); ++j) arguments[chosen[j]] = varied[j];
      return (*problem.f)(arguments);
    };
  }

  const ImplicitProblem& problem;
  Tensor x;
  Parameters parameters;
};

// With λ = J⁻ᵀ g, b gets λ, and θ gets -λᵀ ∂f/∂θ.
void implicit_rule(RuleCall& r) {
  const Solution solution(r);
  const Tensor multiplier = solution.solve(Linearized::kTransposed, r.grad());
  r.give(0, multiplier);
  std::vector<size_t> wanted;
  TensorVector theta;
  const Function f = solution.residual([&](size_t i) { return r.wants(i); }, wanted, theta);
  if (wanted.empty()) return;
  const TensorVector found = vjp(f, theta, -multiplier, {is_grad_enabled()}).derivative;
  for (size_t j = 0; j < wanted.size(); ++j) r.give(wanted[j], found[j]);
}

// dx = J⁻¹ (db - ∂f/∂θ dθ).
Tensors implicit_forward(const RuleCall& r, Inputs tangents) {
  const Solution solution(r);
  std::vector<size_t> moved;
  TensorVector theta;
  const Function f =
      solution.residual([&](size_t i) { return tangents[i].defined(); }, moved, theta);
  TensorVector along;
  along.reserve(moved.size());
  for (const size_t i : moved) along.push_back(tangents[i]);
  Tensor b = tangents[0];
  if (!moved.empty()) add_term(b, -jvp(f, theta, along, {is_grad_enabled()}).derivative[0]);
  return {solution.solve(Linearized::kJacobian, b)};
}

Tensors implicit_batch(const BatchCall& b) {
  ImplicitProblem problem = problem_in(b.attrs);
  if (problem.kind != JacobianKind::kDense) return {};
  TensorVector inputs(b.inputs.begin(), b.inputs.end());
  inputs[0] = b.lifted(0);
  Body::Key key{"systems", {b.size}};
  VmapOptions options;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const bool is_mapped = i == 0 || b.is_mapped[i];
    key.numbers.push_back(is_mapped ? 1 : 0);
    options.in_dims.push_back(is_mapped ? std::optional<int64_t>(0) : std::nullopt);
  }
  const auto for_all = [f = problem.f, &options](const TensorVector& arguments) {
    return vmap([&](const TensorVector& sample) { return (*f)(sample); }, arguments, options);
  };
  problem.f = problem.f->derived(key, for_all, [&] { return inputs; });
  problem.systems *= b.size;
  return {solve_implicitly(problem, inputs)};
}

constexpr Primitive kImplicit{.custom_kernel = implicit_kernel,
                              .saves = [](InputMask /*required*/) { return ~input_bit(0); },
                              .backward = implicit_rule,
                              .forward = implicit_forward,
                              .batch = implicit_batch};
constexpr Op kRoot{.name = "root", .primitive = kImplicit};
constexpr Op kLinearSolve{.name = "linear_solve", .primitive = kImplicit};

}  // namespace

Tensor solve_implicitly(const ImplicitProblem& problem, const TensorVector& inputs) {
  return call(problem.newton ? kRoot : kLinearSolve, borrow_all(inputs),
              {.payload = std::make_shared<ImplicitProblem>(problem)});
}

}  // namespace twingrad::detail
