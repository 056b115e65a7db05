#include "support.h"

#include <cmath>

namespace twingrad {

Tensor variable(const Values& values, DType dtype) {
  return cast(tensor(values), dtype).requires_grad_();
}

Tensor uniform(const Shape& shape, DType dtype, double low, double high) {
  const DType wide = is_complex(dtype) ? kComplex128 : kFloat64;
  const Scalar corner = is_complex(dtype) ? Scalar(Complex(low, low)) : Scalar(low);
  return cast(rand(shape, {.dtype = wide}) * (high - low) + corner, dtype);
}

testing::AssertionResult has_values(const Tensor& x, const Values& expected, double rtol,
                                    double atol) {
  if (!x.defined()) return testing::AssertionFailure() << "the tensor is undefined";
  const Values values = x.to_vector<double>();
  if (values.size() != expected.size()) {
    return testing::AssertionFailure() << "expected " << expected.size() << " elements in " << x;
  }
  for (std::size_t i = 0; i < values.size(); ++i) {
    const double a = values[i];
    const double b = expected[i];
    if (a == b || (std::isnan(a) && std::isnan(b))) continue;
    if (std::isfinite(b) && std::abs(a - b) <= rtol * std::abs(b) + atol) continue;
    return testing::AssertionFailure() << "element " << i << " is " << a << ", expected " << b;
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult is_close(const Tensor& x, const Tensor& expected, double rtol,
                                  double atol) {
  if (x.shape() != expected.shape()) {
    return testing::AssertionFailure()
           << "shape " << x.shape() << ", expected " << expected.shape();
  }
  const auto parts = [&](const Tensor& t) {
    const bool any_complex = is_complex(x.dtype()) || is_complex(expected.dtype());
    return any_complex ? stack({real(t), imag(cast(t, kComplex128))}) : t;
  };
  return has_values(parts(x), parts(expected).to_vector<double>(), rtol, atol);
}

testing::AssertionResult fails(const std::function<void()>& action, ErrorCode code,
                               const std::string& call, const std::string& cause) {
  try {
    action();
  } catch (const Error& error) {
    const std::string message = error.what();
    if (error.code() == code && message.starts_with(call + ": ") &&
        message.find(cause) != std::string::npos) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure()
           << "code " << static_cast<int>(error.code()) << ", " << message;
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

std::vector<Tensor> derivatives(const std::function<Tensor(const Tensor&)>& f, const Tensor& x,
                                int order) {
  std::vector<Tensor> all;
  for (int k = 1; k <= order; ++k) {
    all.push_back(grad(sum(k == 1 ? f(x) : all.back()), x, {.create_graph = k < order}));
  }
  return all;
}

}  // namespace twingrad
