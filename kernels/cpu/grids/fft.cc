// A pass costs as much as its radix. So a length with a large prime factor becomes a convolution
// with a chirp, whose length is a power of two (Bluestein, 1970).
#include "twingrad/kernels/cpu/grids/fft.h"

#include <algorithm>
#include <bit>
#include <numbers>
#include <utility>

namespace twingrad::detail::cpu {

using std::int64_t;

namespace {

// Empty if one would be too large, and for a length of 1.
std::vector<int64_t> radices_of(int64_t n) {
  constexpr int64_t kLargestRadix = 31;
  std::vector<int64_t> radices;
  for (; n % 4 == 0; n /= 4) radices.push_back(4);
  for (int64_t radix = 2; radix <= kLargestRadix; ++radix) {
    for (; n % radix == 0; n /= radix) radices.push_back(radix);
  }
  if (n > 1) radices.clear();
  return radices;
}

// Each is the product of two exact ones, which spares a long line most of its sines.
template <class T>
std::vector<std::complex<T>> all_roots(int64_t n) {
  constexpr int64_t kLongestExact = 4096;
  const int64_t step = n <= kLongestExact ? 1 : 256;
  std::vector<std::complex<double>> fine(step);
  for (int64_t k = 0; k < step; ++k) fine[k] = root_of_unity(k, n);
  std::vector<std::complex<T>> roots(n);
  for (int64_t k = 0; k < n; k += step) {
    const std::complex<double> coarse = root_of_unity(k, n);
    for (int64_t j = 0; j < step && k + j < n; ++j)
      roots[k + j] = std::complex<T>(coarse * fine[j]);
  }
  return roots;
}

// Sets each element to f(it, its position).
template <class T, class F>
void map_elements(const Lines<T>& lines, int64_t length, const F& f) {
  for (int64_t j = 0; j < length; ++j) {
    for (T* x = lines.data + j * lines.count; x < lines.data + (j + 1) * lines.count; ++x) {
      const std::complex<T> z = f(std::complex<T>(x[0], x[lines.plane]), j);
      x[0] = z.real();
      x[lines.plane] = z.imag();
    }
  }
}

}  // namespace

std::complex<double> root_of_unity(int64_t k, int64_t n) {
  const int64_t quarters = (4 * k + n / 2) / n;
  const auto rest = static_cast<double>(4 * k - quarters * n);
  std::complex<double> z = std::polar(1.0, -std::numbers::pi / 2 * rest / static_cast<double>(n));
  for (int64_t turn = 0; turn < quarters; ++turn) z = {z.imag(), -z.real()};
  return z;
}

template <class T>
Fft<T>::Fft(int64_t n) : radices_(radices_of(n)) {
  if (!radices_.empty()) {
    roots_ = all_roots<T>(n);
    return;
  }
  const auto size = static_cast<int64_t>(std::bit_ceil(static_cast<std::uint64_t>(2 * n - 1)));
  radices_ = radices_of(size);
  roots_ = all_roots<T>(size);
  for (int64_t k = 0; k < n; ++k) chirp_.emplace_back(root_of_unity(k * k % (2 * n), 2 * n));
  std::vector<T> memory(4 * size);
  Lines<T> line{memory.data(), memory.data() + 2 * size, 1, size};
  map_elements(line, size, [&](std::complex<T> zero, int64_t k) {
    const int64_t distance = std::min(k, size - k);
    return distance < n ? std::conj(chirp_[distance]) / static_cast<T>(size) : zero;
  });
  run_passes(line);
  for (int64_t k = 0; k < size; ++k) filter_.emplace_back(line.data[k], line.data[size + k]);
}

template <class T>
void Fft<T>::run_passes(Lines<T>& lines) const {
  int64_t done = 1;
  for (const int64_t radix : radices_) {
    run_pass(FftPass<T>{radix, padded_length() / (done * radix), done, roots_.data()}, lines);
    std::swap(lines.data, lines.spare);
    done *= radix;
  }
}

template <class T>
void Fft<T>::operator()(Lines<T>& lines) const {
  using Z = std::complex<T>;
  map_elements(lines, std::ssize(chirp_), [&](Z z, int64_t k) { return z * chirp_[k]; });
  run_passes(lines);
  if (chirp_.empty()) return;
  map_elements(lines, padded_length(), [&](Z z, int64_t k) { return std::conj(z * filter_[k]); });
  run_passes(lines);
  map_elements(lines, std::ssize(chirp_), [&](Z z, int64_t k) { return std::conj(z) * chirp_[k]; });
}

template class Fft<float>;
template class Fft<double>;

}  // namespace twingrad::detail::cpu
