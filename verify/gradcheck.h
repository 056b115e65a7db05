// Are a function's derivatives right? `gradcheck` holds the kernel path against the composite path,
// and both against finite differences, at each order:
//
//   auto f = [](const Tensor& x) { return cumprod(x, 0); };
//   CheckReport report = gradcheck(f, {x}, {.order = 3});
//   if (!report.ok()) std::cerr << report;
//
// The number of evaluations in a pass grows only with the logarithm of the inputs' size. The report
// states its resolution: the smallest error that it would have caught. docs/verifier.md gives the
// method.
#pragma once

#include <cstdint>
#include <vector>

#include "twingrad/autograd/function.h"
#include "twingrad/autograd/grad.h"
#include "twingrad/verify/report.h"

namespace twingrad {

/// Each order doubles the variables.
inline constexpr int kHighestCheckOrder = 8;

struct CheckOptions {
  /// The highest derivative to check.
  int order = 2;
  /// The positions of the inputs to differentiate for. By default, all floating and complex ones.
  std::vector<int> wrt{};
  /// Seeds the cotangents, the directions and any random op in the function.
  std::uint64_t seed = 0;
  /// Widen each tolerance by rtol |expected| + atol, for a function that only approximates.
  double rtol = 0;
  double atol = 0;
  /// Whether a second run must give the same bits.
  bool check_determinism = true;
  CheckProgress progress{};
  /// Whether to hold `vmap`, forward mode, `taylor` and `sparse_jacobian` against their twins too.
  bool transforms = false;
};

/// The inputs need not require gradients. No `.grad()` and no random stream changes.
/// For a sparse input or output, the stored values are checked.
CheckReport gradcheck(const Function& f, const ValueList& inputs, const CheckOptions& options = {});

}  // namespace twingrad
