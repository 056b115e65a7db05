// All the transforms are made of one op, `dft`, which takes (x, scale). Along `attrs.dim`, with n
// as `attrs.size`,
//
//   y[k] = scale Σ x[j] exp(-2 π i j k / n),   or with +i if `attrs.reverse`.
//
// x and y may each be shorter than n, and one of them real; a real y is the real part. With
// `attrs.exclusive`, each frequency of the complex one counts for its mirror image too. The adjoint
// is the same op with x and y exchanged and the other sign.
#include "twingrad/composite/grids/fourier.h"

#include <algorithm>

#include "twingrad/composite/family.h"
#include "twingrad/composite/shape.h"

namespace twingrad {

using namespace detail;
using std::int64_t;

namespace {

struct Direction {
  bool is_inverse;
  bool has_real_signal;
};
constexpr Direction kFft{false, false};
constexpr Direction kIfft{true, false};
constexpr Direction kRfft{false, true};
constexpr Direction kIrfft{true, true};

void dft_rule(RuleCall& r) {
  Attrs attrs = r.attrs();
  attrs.shape = r.input_shape(0);
  attrs.dtype = r.input_dtype(0);
  attrs.reverse = !attrs.reverse;
  r.give(0, call(r.op(), {r.grad(), r.input(1)}, attrs));
}

// To the first `count` of n results.
Tensor dft(const Tensor& x, int64_t dim, int64_t n, int64_t count, Attrs attrs, FftNorm norm) {
  const auto length = static_cast<double>(n);
  const double scale = norm == FftNorm::kOrtho                         ? 1 / std::sqrt(length)
                       : (norm == FftNorm::kBackward) == attrs.reverse ? 1 / length
                                                                       : 1;
  attrs.dim = dim;
  attrs.size = n;
  attrs.shape = x.shape();
  attrs.shape[dim] = count;
  return call(op<"dft">(), {x.size(dim) > n ? slice(x, dim, 0, n) : x, Operand(scale).tensor()},
              attrs);
}

// The wrapped dims, and the signal's length along each. Without any, it takes the last `count`.
std::pair<Dims, Shape> signal_of(const Tensor& x, Direction direction, const FftnOptions& options,
                                 MaybeSize count) {
  Dims dims = options.dim;
  for (int64_t back = options.s.empty() ? count.value_or(x.dim()) : rank(options.s);
       back > 0 && options.dim.empty(); --back)
    dims.push_back(-back);
  if (x.dim() == 0 || (!options.s.empty() && options.s.size() != dims.size())) {
    fail(ErrorCode::kShape, "lengths ", options.s, " and dims ", dims, " do not fit shape ",
         x.shape());
  }
  wrap_dims(dims, x.dim());  // Refuses a dim that appears twice.
  Shape lengths;
  for (int64_t& dim : dims) {
    dim = wrap_dim(dim, x.dim());
    const bool is_halved =
        direction.is_inverse && direction.has_real_signal && &dim == &dims.back();
    int64_t n = options.s.empty() ? -1 : options.s[lengths.size()];
    if (n == -1) n = is_halved ? 2 * (x.size(dim) - 1) : x.size(dim);
    constexpr int64_t kLongest = 1 << 28;
    if (n < 1 || n > kLongest)
      fail(ErrorCode::kShape, "the signal's length along dim ", dim, " is ", n,
           ", but must lie in [1, ", kLongest, "]");
    lengths.push_back(n);
  }
  return {dims, lengths};
}

// The last of the dims is the one with half a spectrum, and so is next to the real signal.
Tensor fourier(const char* name, Direction direction, const Tensor& x, const FftnOptions& options,
               MaybeSize count) {
  const CallScope scope(name);
  auto [dims, lengths] = signal_of(x, direction, options, count);
  const int64_t last = dims.back();
  const int64_t half = lengths.back() / 2 + 1;
  Tensor y = widened(inexact(x));
  const Attrs to_complex{.dtype = complex_type(y.dtype()), .reverse = direction.is_inverse};
  if (direction.has_real_signal && direction.is_inverse) {
    y = cast(slice(y, last, 0, half), to_complex.dtype);
  } else if (direction.has_real_signal) {
    require_dtype(y.dtype(), kFloats);
    y = dft(y, last, lengths.back(), half, to_complex, options.norm);
  }
  for (int64_t i = rank(dims) - (direction.has_real_signal ? 2 : 1); i >= 0; --i)
    y = dft(y, dims[i], lengths[i], lengths[i], to_complex, options.norm);
  if (!direction.has_real_signal || !direction.is_inverse) return y;
  return dft(y, last, lengths.back(), lengths.back(),
             {.dtype = real_type(y.dtype()), .exclusive = true, .reverse = true}, options.norm);
}

Tensor fourier(const char* name, Direction direction, const Tensor& x, const FftOptions& options) {
  return fourier(name, direction, x, {{options.n.value_or(-1)}, options.dim, options.norm}, 1);
}

Tensor shifted_by_half(const char* name, const Tensor& x, const Dims& dims, int64_t sign) {
  const CallScope scope(name);
  const Dims wrapped = wrap_dims(dims, x.dim());
  Dims shifts;
  for (const int64_t dim : wrapped) shifts.push_back(sign * (x.size(dim) / 2));
  return wrapped.empty() ? clone(x) : roll(x, shifts, wrapped);
}

Tensor frequencies(const char* name, int64_t n, double d, const TensorOptions& options,
                   bool is_halved) {
  const CallScope scope(name);
  const DType dtype = options.dtype.value_or(kFloat32);
  require_dtype(dtype, kFloats);
  if (n < 1) fail(ErrorCode::kInvalidArgument, "n must be 1 or more, got ", n);
  const Tensor k = arange(is_halved ? n / 2 + 1 : n, {kFloat64, options.device});
  const Tensor cycles = is_halved ? k : where(2 * k < n, k, k - n);
  return cast(cycles / (static_cast<double>(n) * d), dtype).requires_grad_(options.requires_grad);
}

FftNorm fft_norm_named(const std::optional<std::string>& name) {
  return choice<FftNorm>("norm", name.value_or("backward"),
                         {{"backward", FftNorm::kBackward},
                          {"ortho", FftNorm::kOrtho},
                          {"forward", FftNorm::kForward}});
}

template <Tensor (*Transform)(const Tensor&, const FftOptions&)>
Op along_one(const char* name, DTypeSet dtypes = kInexact) {
  const Invoke invoke =
      bind([](const Tensor& x, MaybeSize n, int64_t dim, const std::optional<std::string>& norm) {
        return Transform(x, {n, dim, fft_norm_named(norm)});
      });
  return {name, {"x, n=None, dim=-1, norm=None", invoke}, kOnHost, dtypes};
}

template <Tensor (*Transform)(const Tensor&, const FftnOptions&)>
Op along_many(const char* name, DTypeSet dtypes = kInexact) {
  const Invoke invoke = bind(
      [](const Tensor& x, const Dims& s, const Dims& dims, const std::optional<std::string>& norm) {
        return Transform(x, {s, dims, fft_norm_named(norm)});
      });
  return {name, {"x, s=None, dim=None, norm=None", invoke}, kOnHost, dtypes};
}

template <Tensor (*Frequencies)(int64_t, double, const TensorOptions&)>
Tensor frequencies_in(int64_t n, double d, MaybeDType dtype) {
  return Frequencies(n, d, {dtype});
}

}  // namespace

Tensor fft(const Tensor& x, const FftOptions& options) { return fourier("fft", kFft, x, options); }
Tensor ifft(const Tensor& x, const FftOptions& options) {
  return fourier("ifft", kIfft, x, options);
}
Tensor rfft(const Tensor& x, const FftOptions& options) {
  return fourier("rfft", kRfft, x, options);
}
Tensor irfft(const Tensor& x, const FftOptions& options) {
  return fourier("irfft", kIrfft, x, options);
}
Tensor fft2(const Tensor& x, const FftnOptions& options) {
  return fourier("fft2", kFft, x, options, 2);
}
Tensor ifft2(const Tensor& x, const FftnOptions& options) {
  return fourier("ifft2", kIfft, x, options, 2);
}
Tensor rfft2(const Tensor& x, const FftnOptions& options) {
  return fourier("rfft2", kRfft, x, options, 2);
}
Tensor irfft2(const Tensor& x, const FftnOptions& options) {
  return fourier("irfft2", kIrfft, x, options, 2);
}
Tensor fftn(const Tensor& x, const FftnOptions& options) {
  return fourier("fftn", kFft, x, options, {});
}
Tensor ifftn(const Tensor& x, const FftnOptions& options) {
  return fourier("ifftn", kIfft, x, options, {});
}
Tensor rfftn(const Tensor& x, const FftnOptions& options) {
  return fourier("rfftn", kRfft, x, options, {});
}
Tensor irfftn(const Tensor& x, const FftnOptions& options) {
  return fourier("irfftn", kIrfft, x, options, {});
}

Tensor fftshift(const Tensor& x, const Dims& dims) {
  return shifted_by_half("fftshift", x, dims, 1);
}
Tensor ifftshift(const Tensor& x, const Dims& dims) {
  return shifted_by_half("ifftshift", x, dims, -1);
}

Tensor fftfreq(int64_t n, double d, const TensorOptions& options) {
  return frequencies("fftfreq", n, d, options, false);
}
Tensor rfftfreq(int64_t n, double d, const TensorOptions& options) {
  return frequencies("rfftfreq", n, d, options, true);
}

Ops detail::fourier_ops() {
  return {
      building_block({.name = "dft",
                      .function = {"x, dim", bind([](const Tensor& x, int64_t dim) {
                                     return fft(x, {.dim = dim});
                                   })},
                      .traits = kOnHost,
                      .dtypes = kInexact,
                      .primitive = {.check = check_from_attrs,
                                    .saves = [](InputMask /*required*/) { return input_bit(1); },
                                    .backward = dft_rule,
                                    .forward = same_op,
                                    .batch = batch_along,
                                    .reach = reach_along_dim}}),
      along_one<fft>("fft"),
      along_one<ifft>("ifft"),
      along_one<rfft>("rfft", kFloats),
      along_one<irfft>("irfft"),
      along_many<fft2>("fft2"),
      along_many<ifft2>("ifft2"),
      along_many<rfft2>("rfft2", kFloats),
      along_many<irfft2>("irfft2"),
      along_many<fftn>("fftn"),
      along_many<ifftn>("ifftn"),
      along_many<rfftn>("rfftn", kFloats),
      along_many<irfftn>("irfftn"),
      {.name = "fftshift", .function = {"x, dim=None", bind<fftshift>()}},
      {.name = "ifftshift", .function = {"x, dim=None", bind<ifftshift>()}},
      {.name = "fftfreq",
       .function = {"n, d=1, dtype=None", bind<frequencies_in<fftfreq>>()},
       .dtypes = kFloats},
      {.name = "rfftfreq",
       .function = {"n, d=1, dtype=None", bind<frequencies_in<rfftfreq>>()},
       .dtypes = kFloats},
  };
}

}  // namespace twingrad
