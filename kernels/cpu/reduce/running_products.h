// A running product may leave the range and come back. So a kernel that multiplies is written for a
// number type N: it runs in float64 and, on the lines that leave the range of that, again in
// `Scaled`.
#pragma once

#include <cfenv>

#include "twingrad/kernels/cpu/reduce/lines.h"
#include "twingrad/kernels/math/scalar.h"
#include "twingrad/kernels/math/scaled.h"

namespace twingrad::detail::cpu {

// The processor's status flags tell, at no cost, that a product has left the range or met 0 × inf.
inline constexpr int kRangeFlags = FE_OVERFLOW | FE_UNDERFLOW | FE_INVALID;

// Gives the host back the flags that it had.
class HostFlags {
 public:
  HostFlags() {
    if (raised_ != 0) std::fegetexceptflag(&state_, raised_);
  }
  ~HostFlags() {
    if (raised_ != 0) std::fesetexceptflag(&state_, raised_);
  }
  HostFlags(const HostFlags&) = delete;
  HostFlags& operator=(const HostFlags&) = delete;

 private:
  int raised_ = std::fetestexcept(kRangeFlags);
  std::fexcept_t state_{};
};

// `kernel(lines, one)` computes in the type of `one`, and returns false if it wants a second run.
template <class T, class Lines, class F>
void run_on_lines(const Lines& lines, const F& kernel) {
  if (std::fetestexcept(kRangeFlags) != 0) std::feclearexcept(kRangeFlags);
  const bool is_done = kernel(lines, Wide<T>(1));
  if constexpr (!std::is_integral_v<T>) {
    if (!is_done || std::fetestexcept(kRangeFlags) != 0) kernel(lines, Scaled(Wide<T>(1)));
  }
}

template <class T, class F>
void along_dim(const Array& x, const Attrs& attrs, const F& kernel) {
  const HostFlags kept;
  for_each_bundle(Axis(x.shape(), attrs.dim), attrs.reverse,
                  [&](const auto& lines) { run_on_lines<T>(lines, kernel); });
}

template <class N, class T>
N conjugate(T x) {
  using scalar::conj;
  return N(Wide<T>(conj(x)));
}

// In a plain run, a zero that should have absorbed an inf or a NaN leaves a NaN.
template <class W>
W times(W a, W b) {
  return a * b;
}
template <class W>
Scaled<W> times(const Scaled<W>& a, const Scaled<W>& b) {
  return chain_both(a, b);
}

}  // namespace twingrad::detail::cpu
