// The fast Fourier transform of one length, on several lines at once.
#pragma once

#include <complex>
#include <cstdint>
#include <vector>

namespace twingrad::detail::cpu {

/// exp(-2 π i k / n) for k in [0, n], which is exact at the quarter turns.
std::complex<double> root_of_unity(std::int64_t k, std::int64_t n);

/// Complex lines, side by side so that SIMD runs across them. Element j of line b has its real part
/// at j * count + b, and its imaginary part `plane` further on.
template <class T>
struct Lines {
  T* data;
  /// As large as `data`, with which it changes places.
  T* spare;
  std::int64_t count;
  std::int64_t plane;
};

/// One pass of Stockham's algorithm, from `data` to `spare`. It splits each of `done` interleaved
/// transforms of length `radix * rest` into `radix` of length `rest`.
template <class T>
struct FftPass {
  std::int64_t radix;
  std::int64_t rest;
  std::int64_t done;
  /// All those of the whole length.
  const std::complex<T>* roots;
};

void run_pass(const FftPass<float>& pass, const Lines<float>& lines);
void run_pass(const FftPass<double>& pass, const Lines<double>& lines);

template <class T>
class Fft {
 public:
  explicit Fft(std::int64_t n);

  /// The length that the lines must have, with zeros from n on.
  std::int64_t padded_length() const { return static_cast<std::int64_t>(roots_.size()); }
  void operator()(Lines<T>& lines) const;

 private:
  using Numbers = std::vector<std::complex<T>>;

  void run_passes(Lines<T>& lines) const;

  Numbers roots_;
  std::vector<std::int64_t> radices_;
  Numbers chirp_;
  Numbers filter_;
};

}  // namespace twingrad::detail::cpu
