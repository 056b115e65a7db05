// Discrete Fourier transforms of any length, as in NumPy. `fft` is the sum of x[j] exp(-2 π i j k /
// n). `rfft` takes real numbers and gives the n / 2 + 1 frequencies from 0 up, and `irfft` undoes
// it.
#pragma once

#include <cstdint>
#include <optional>

#include "twingrad/autograd/primitives/creation.h"

namespace twingrad {

/// The direction whose transform divides by n. With `kOrtho`, both divide by √n.
enum class FftNorm { kBackward, kOrtho, kForward };

struct FftOptions {
  /// The length of the signal. The input is cut, or padded with zeros, to fit. For `irfft` it is
  /// even by default, so give an odd one.
  std::optional<std::int64_t> n{};
  std::int64_t dim = -1;
  FftNorm norm = FftNorm::kBackward;
};

struct FftnOptions {
  /// The signal's length along each of the dims, or -1 for its default.
  Shape s{};
  /// By default, the last ones that `s` has a length for; without `s`, the last two or all.
  Dims dim{};
  FftNorm norm = FftNorm::kBackward;
};

Tensor fft(const Tensor& x, const FftOptions& options = {});
Tensor ifft(const Tensor& x, const FftOptions& options = {});
Tensor rfft(const Tensor& x, const FftOptions& options = {});
Tensor irfft(const Tensor& x, const FftOptions& options = {});
Tensor fft2(const Tensor& x, const FftnOptions& options = {});
Tensor ifft2(const Tensor& x, const FftnOptions& options = {});
Tensor rfft2(const Tensor& x, const FftnOptions& options = {});
Tensor irfft2(const Tensor& x, const FftnOptions& options = {});
Tensor fftn(const Tensor& x, const FftnOptions& options = {});
Tensor ifftn(const Tensor& x, const FftnOptions& options = {});
Tensor rfftn(const Tensor& x, const FftnOptions& options = {});
Tensor irfftn(const Tensor& x, const FftnOptions& options = {});

/// Move frequency 0 to the middle of these dims, or of all, and back.
Tensor fftshift(const Tensor& x, const Dims& dims = {});
Tensor ifftshift(const Tensor& x, const Dims& dims = {});
/// The frequencies of `fft` and of `rfft`, in cycles for each unit, for n samples that are d apart.
Tensor fftfreq(std::int64_t n, double d = 1, const TensorOptions& options = {});
Tensor rfftfreq(std::int64_t n, double d = 1, const TensorOptions& options = {});

}  // namespace twingrad
