// `Backward::kBoth`: an op's kernel against its composite, on the inputs of real work.
#pragma once

#include <complex>
#include <span>
#include <string>
#include <utility>

#include "twingrad/autograd/observe/observer.h"
#include "twingrad/autograd/observe/rounding.h"
#include "twingrad/core/error.h"

namespace twingrad::detail {

/// One element of a tensor that `Numbers` holds.
struct Element {
  /// The element that number i belongs to.
  Element(std::span<const double> numbers, std::size_t i, const Shape& shape, DType dtype);

  Shape index;
  std::complex<double> value;
};

std::string value_text(std::complex<double> value, int digits = 10);
/// Two values as text, with as many digits as it takes to tell them apart.
std::pair<std::string, std::string> contrasted(std::complex<double> a, std::complex<double> b);

/// The error with code `kTwinsDisagree`, with its facts for the verifier.
struct TwinsDisagree : Error {
  TwinsDisagree(const char* name, std::size_t k, const Element& from_kernel,
                const Element& from_composite, double allowed);

  std::string op;
  std::size_t output;
  Element kernel;
  Element composite;
  double tolerance;
};

/// For a scope, the thread's twins may also differ by rtol |composite| + atol.
class TwinSlack {
 public:
  TwinSlack(double rtol, double atol);
  ~TwinSlack();
  TwinSlack(const TwinSlack&) = delete;
  TwinSlack& operator=(const TwinSlack&) = delete;

 private:
  std::pair<double, double> outer_;
};

/// Runs the twin that `call` did not, and throws if they differ by more than rounding explains.
void require_twins_agree(const Call& call, Device device);

}  // namespace twingrad::detail
