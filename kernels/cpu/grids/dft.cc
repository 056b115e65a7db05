// The discrete Fourier transform along a dim; composite/grids/fourier.cc defines it. Many short
// lines are one product with the transform's matrix, and other lines go to the FFT.
#include <algorithm>
#include <vector>

#include "twingrad/core/runtime/parallel.h"
#include "twingrad/core/runtime/scratch.h"
#include "twingrad/core/shape_rules.h"
#include "twingrad/kernels/cpu/elementwise/copy.h"
#include "twingrad/kernels/cpu/grids/fft.h"
#include "twingrad/kernels/cpu/kernel_table.h"
#include "twingrad/kernels/cpu/linalg/gemm.h"

namespace twingrad::detail::cpu {
namespace {

using std::int64_t;
using Wave = std::complex<double>;
using Waves = std::vector<Wave>;

// One call, with a complex number seen as two parts.
struct Transform {
  Transform(Arrays in, Arrays out, const Attrs& attrs)
      : from(in[0].shape(), attrs.dim),
        to(out[0].shape(), attrs.dim),
        from_parts(is_complex(in[0].dtype()) ? 2 : 1),
        to_parts(is_complex(out[0].dtype()) ? 2 : 1),
        n(attrs.size),
        scale(number_in(in[1]).real()),
        is_inverse(attrs.reverse),
        counts_mirrors(attrs.exclusive) {}

  // The factor on a position of the complex side.
  double weight(int64_t k) const { return counts_mirrors && k > 0 && 2 * k < n ? 2 : 1; }
  double from_factor(int64_t j) const { return from_parts == 2 ? scale * weight(j) : scale; }
  double to_factor(int64_t k) const { return to_parts == 2 ? weight(k) : 1; }
  Wave directed(Wave z) const { return is_inverse ? std::conj(z) : z; }

  Axis from;
  Axis to;
  int64_t from_parts;
  int64_t to_parts;
  int64_t n;
  double scale;
  bool is_inverse;
  bool counts_mirrors;
};

// Calls f(j, k, the factor by which input j adds to output k).
template <class F>
void for_each_factor(const Transform& t, const F& f) {
  Waves roots(t.n);
  for (int64_t k = 0; k < t.n; ++k) roots[k] = t.directed(root_of_unity(k, t.n));
  for (int64_t j = 0; j < t.from.length; ++j) {
    for (int64_t k = 0, turn = 0; k < t.to.length; ++k, turn += turn + j < t.n ? j : j - t.n)
      f(j, k, roots[turn] * (t.from_factor(j) * t.to_factor(k)));
  }
}

template <class T>
void transform_rows(const Transform& t, const T* x, T* y) {
  const int64_t depth = t.from.length * t.from_parts;
  const int64_t width = t.to.length * t.to_parts;
  const Scratch<T> factors(depth * width);
  for_each_factor(t, [&](int64_t j, int64_t k, Wave w) {
    for (int64_t part = 0; part < t.from_parts; ++part, w = {-w.imag(), w.real()}) {
      T* const at = factors.data() + (j * t.from_parts + part) * width + k * t.to_parts;
      at[0] = static_cast<T>(w.real());
      if (t.to_parts == 2) at[1] = static_cast<T>(w.imag());
    }
  });
  multiply<T>({t.from.outer, width, depth, {x, depth, 1}, {factors.data(), width, 1}, y, {}});
}

// With the factors C + i S, the result is [C S] times x above i x.
template <class T>
void transform_columns(const Transform& t, const T* x, T* y) {
  const int64_t depth = 2 * t.from.length;
  const int64_t width = t.to.inner * t.to_parts;
  const int64_t count = t.from.length * t.from.inner;
  const Scratch<T> factors(t.to.length * depth);
  for_each_factor(t, [&](int64_t j, int64_t k, Wave w) {
    factors.data()[k * depth + j] = static_cast<T>(w.real());
    factors.data()[k * depth + t.from.length + j] = static_cast<T>(w.imag());
  });
  parallel_for(t.from.outer, t.to.length * depth * width / 8, [&](int64_t begin, int64_t end) {
    const Scratch<T> stacked(depth * width);
    T* const plain = stacked.data();
    T* const turned = plain + count * t.to_parts;
    for (int64_t outer = begin; outer < end; ++outer) {
      const T* const own = x + outer * count * t.from_parts;
      for (int64_t i = 0; i < count; ++i) {
        const T real = own[i * t.from_parts];
        const T imag = t.from_parts == 2 ? own[2 * i + 1] : 0;
        plain[i * t.to_parts] = real;
        turned[i * t.to_parts] = -imag;
        if (t.to_parts == 2) std::tie(plain[2 * i + 1], turned[2 * i + 1]) = std::pair(imag, real);
      }
      multiply<T>({t.to.length,
                   width,
                   depth,
                   {factors.data(), depth, 1},
                   {plain, width, 1},
                   y + outer * t.to.length * width,
                   {}});
    }
  });
}

// Where each of `count` lines begins, from line `first` on.
void find_lines(const Axis& axis, int64_t parts, int64_t first, int64_t count, int64_t* starts) {
  for (int64_t i = first; i < first + count; ++i)
    *starts++ = (i / axis.inner * axis.length * axis.inner + i % axis.inner) * parts;
}

// The inverse is the conjugate of the conjugate's transform.
template <class T>
void transform_lines(const Transform& t, const T* x, T* y) {
  constexpr int64_t kMostLines = 64 / sizeof(T);
  constexpr int64_t kMostElements = 1 << 16;
  const Fft<T> fft(t.n);
  const int64_t length = fft.padded_length();
  const int64_t total = t.from.outer * t.from.inner;
  const int64_t batch = std::clamp<int64_t>(kMostElements / length, 1, kMostLines);
  const T sign = t.is_inverse ? -1 : 1;
  parallel_for(ceil_div(total, batch), 8 * batch * length, [&](int64_t begin, int64_t end) {
    // Planes that lay a power of two apart would compete for the cache.
    const int64_t plane = batch * length + 5 * kMostLines;
    const Scratch<T> memory(4 * plane);
    int64_t starts[kMostLines];
    for (int64_t first = begin * batch; first < end * batch; first += batch) {
      const int64_t count = std::min(batch, total - first);
      Lines<T> lines{memory.data(), memory.data() + 2 * plane, count, plane};
      find_lines(t.from, t.from_parts, first, count, starts);
      for (int64_t j = 0; j < t.from.length; ++j) {
        const T* const from = x + j * t.from.inner * t.from_parts;
        const auto factor = static_cast<T>(t.from_factor(j));
        T* const to = lines.data + j * count;
        for (int64_t b = 0; b < count; ++b) to[b] = factor * from[starts[b]];
        if (t.from_parts == 1) continue;
        for (int64_t b = 0; b < count; ++b) to[plane + b] = sign * factor * from[starts[b] + 1];
      }
      T* const imaginary = lines.data + plane;
      std::fill(lines.data + t.from.length * count, imaginary, T(0));
      std::fill(imaginary + (t.from_parts - 1) * t.from.length * count, imaginary + plane, T(0));
      fft(lines);
      find_lines(t.to, t.to_parts, first, count, starts);
      for (int64_t k = 0; k < t.to.length; ++k) {
        const T* const from = lines.data + k * count;
        const auto factor = static_cast<T>(t.to_factor(k));
        T* const to = y + k * t.to.inner * t.to_parts;
        for (int64_t b = 0; b < count; ++b) to[starts[b]] = factor * from[b];
        if (t.to_parts == 1) continue;
        for (int64_t b = 0; b < count; ++b) to[starts[b] + 1] = sign * factor * from[plane + b];
      }
    }
  });
}

bool is_faster_as_product(const Transform& t) {
  constexpr int64_t kShort = 16;
  constexpr int64_t kLongest = 1024;
  constexpr int64_t kMostTerms = 40;
  return t.n <= kShort || (t.n <= kLongest && t.from.length * t.to.length <= kMostTerms * t.n &&
                           t.from.outer * t.from.inner >= t.to.length / 2);
}

// (x, scale)
void dft_kernel(Arrays in, Arrays out, const Attrs& attrs) {
  if (in[0].numel() == 0) return clear(out[0]);
  const Transform t(in, out, attrs);
  visit_dtype<kComputeFloats>(real_type(in[0].dtype()), [&]<class T>() {
    const auto run = !is_faster_as_product(t) ? transform_lines<T>
                     : t.from.inner == 1      ? transform_rows<T>
                                              : transform_columns<T>;
    run(t, in[0].data<T>(), out[0].data<T>());
  });
}

}  // namespace

void add_dft_kernel(KernelTable& table) { table.add_dense("dft", dft_kernel); }

}  // namespace twingrad::detail::cpu
