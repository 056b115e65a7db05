#include "twingrad/kernels/cpu/reduce/in_range.h"

#include <algorithm>
#include <atomic>
#include <cmath>

#include "twingrad/core/runtime/parallel.h"
#include "twingrad/kernels/cpu/reduce/folds.h"

namespace twingrad::detail::cpu {
namespace {

template <class T>
std::span<T> real_numbers(const Array& x) {
  return {x.data<T>(), static_cast<std::size_t>(x.numel()) * (is_complex(x.dtype()) ? 2 : 1)};
}

// A sum is the fastest look at many numbers. That it may overflow itself only costs time.
template <class T>
bool has_finite_sums(std::span<T> x) {
  FoldLoops<T> loops;
  simd_fold_loops(Fold::kSum, loops);
  std::atomic<bool> is_finite = true;
  parallel_for(std::ssize(x), 1, [&](std::int64_t begin, std::int64_t end) {
    T sum = 0;
    loops.rows(x.data() + begin, 1, end - begin, &sum);
    if (!std::isfinite(sum)) is_finite = false;
  });
  return is_finite;
}

}  // namespace

void run_in_range(KernelFunction kernel, int degree, Arrays in, Arrays out, const Attrs& attrs) {
  kernel(in, out, attrs);
  if (!is_differentiable(out[0].dtype())) return;
  visit_dtype<kComputeFloats>(real_type(out[0].dtype()), [&]<class T>() {
    const std::span<T> results = real_numbers<T>(out[0]);
    if (results.size() == 1 ? std::isfinite(results[0]) : has_finite_sums(results)) return;
    constexpr int kBits = 64;
    const Array shrunk = Array::empty(in[0].shape(), in[0].dtype());
    const std::span<T> terms = real_numbers<T>(in[0]);
    const T factor = std::ldexp(T(1), -kBits / degree);
    std::transform(terms.begin(), terms.end(), shrunk.data<T>(), [=](T x) { return x * factor; });
    BorrowedList<Array> inputs{shrunk};
    inputs.append(in.begin() + 1, in.end());
    const Array again = Array::empty(out[0].shape(), out[0].dtype());
    kernel(inputs, {again}, attrs);
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (!std::isfinite(results[i])) results[i] = std::ldexp(again.data<T>()[i], kBits);
    }
  });
}

}  // namespace twingrad::detail::cpu
