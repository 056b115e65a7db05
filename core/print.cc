#include "twingrad/core/print.h"

#include <algorithm>
#include <cmath>

#include "twingrad/core/backend.h"
#include "twingrad/core/dtype_traits.h"
#include "twingrad/core/half.h"

namespace twingrad::detail {
namespace {

constexpr std::int64_t kShownAtEachEnd = 3;

template <class T>
std::string element_text(T value, int digits) {
  if constexpr (std::is_same_v<T, bool>) {
    return value ? "true" : "false";
  } else if constexpr (std::is_integral_v<T>) {
    return std::to_string(value);
  } else if constexpr (kIsHalf<T>) {
    return number_text(half_to_float(value), std::min(digits, 4));
  } else if constexpr (kIsComplex<T>) {
    return complex_text(value, digits);
  } else {
    return number_text(value, digits);
  }
}

class Printer {
 public:
  Printer(const Array& array, int digits, int indent)
      : array_(array), digits_(digits), indent_(indent) {}

  // The first pass finds the width of a column. A single row needs none.
  std::string print() {
    std::string unaligned = list(0, 0);
    if (array_.rank() < 2) return unaligned;
    width_ = widest_;
    return list(0, 0);
  }

 private:
  std::string element(std::int64_t offset) {
    std::string shown;
    visit_dtype<kAnyType>(array_.dtype(), [&]<class T>() {
      T value{};
      array_.device().backend().copy(&value, array_.data<T>() + offset, sizeof(T),
                                     array_.device().index());
      shown = element_text(value, digits_);
    });
    widest_ = std::max(widest_, shown.size());
    return std::string(std::max(width_, shown.size()) - shown.size(), ' ') + shown;
  }

  std::string list(std::int64_t dim, std::int64_t offset) {
    if (dim == array_.rank()) return element(offset);
    const std::int64_t size = array_.shape()[dim];
    const std::int64_t dims_below = array_.rank() - 1 - dim;
    const std::string separator = dims_below == 0 ? ", "
                                                  : text(",", std::string(dims_below, '\n'),
                                                         std::string(indent_ + dim + 1, ' '));
    const bool shorten = array_.numel() > kMostShownInFull && size > 2 * kShownAtEachEnd;
    std::string shown = "[";
    for (std::int64_t i = 0; i < size; ++i) {
      if (i > 0) shown += separator;
      if (shorten && i == kShownAtEachEnd) {
        shown += "..." + separator;
        i = size - kShownAtEachEnd;
      }
      shown += list(dim + 1, offset + i * array_.strides()[dim]);
    }
    return shown + "]";
  }

  const Array& array_;
  int digits_;
  int indent_;
  std::size_t width_ = 0;
  std::size_t widest_ = 0;
};

}  // namespace

std::string elements_text(const Array& array, int digits, int indent) {
  return array.numel() == 0 ? "[]" : Printer(array, digits, indent).print();
}

std::string complex_text(std::complex<double> value, int digits) {
  return text(number_text(value.real(), digits), value.imag() < 0 ? "-" : "+",
              number_text(std::abs(value.imag()), digits), "j");
}

}  // namespace twingrad::detail
