// What the library knows about dtypes beyond the public header.
#pragma once

#include <complex>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include "twingrad/core/dtype.h"
#include "twingrad/core/fail.h"

namespace twingrad::detail {

inline constexpr int kDTypeCount = 9;

class DTypeSet {
 public:
  constexpr DTypeSet(std::initializer_list<DType> dtypes) {
    for (const DType dtype : dtypes) bits_ |= bit(dtype);
  }
  constexpr bool contains(DType dtype) const { return (bits_ & bit(dtype)) != 0; }
  constexpr DTypeSet operator|(DTypeSet other) const {
    other.bits_ |= bits_;
    return other;
  }

 private:
  static constexpr unsigned bit(DType dtype) { return 1U << static_cast<unsigned>(dtype); }
  unsigned bits_ = 0;
};

inline constexpr DTypeSet kIntegers{kInt32, kInt64};
inline constexpr DTypeSet kFloats{kFloat16, kBFloat16, kFloat32, kFloat64};
inline constexpr DTypeSet kComplexes{kComplex64, kComplex128};
inline constexpr DTypeSet kInexact = kFloats | kComplexes;
inline constexpr DTypeSet kReals = kIntegers | kFloats;
inline constexpr DTypeSet kOrdered = kReals | DTypeSet{kBool};
inline constexpr DTypeSet kNumbers = kReals | kComplexes;
inline constexpr DTypeSet kAnyType = kNumbers | DTypeSet{kBool};

/// "float32, float64 or complex64".
std::string to_string(DTypeSet dtypes);
std::optional<DType> dtype_named(std::string_view name);
void require_dtype(DType dtype, DTypeSet allowed);

constexpr bool is_half(DType dtype) { return dtype == kFloat16 || dtype == kBFloat16; }
constexpr bool is_differentiable(DType dtype) { return kInexact.contains(dtype); }

/// The dtype in which arithmetic on `dtype` runs.
constexpr DType compute_type(DType dtype) { return is_half(dtype) ? kFloat32 : dtype; }

constexpr DType real_type(DType dtype) {
  if (!is_complex(dtype)) return dtype;
  return dtype == kComplex64 ? kFloat32 : kFloat64;
}

constexpr DType complex_type(DType dtype) {
  return real_type(dtype) == kFloat64 ? kComplex128 : kComplex64;
}

/// Bool 0, integer 1, floating 2, complex 3: a value fits any kind at or above its own.
constexpr int kind(DType dtype) {
  if (is_differentiable(dtype)) return is_complex(dtype) ? 3 : 2;
  return is_integer(dtype) ? 1 : 0;
}

/// float64 or complex128 for a differentiable dtype; others stay.
constexpr DType widest_type(DType dtype) {
  if (!is_differentiable(dtype)) return dtype;
  return is_complex(dtype) ? kComplex128 : kFloat64;
}

/// Stored bits of the significand, for a differentiable dtype.
int fraction_bits(DType dtype);
/// The gap between 1 and the next number.
double epsilon(DType dtype);
double smallest_normal(DType dtype);
double largest_finite(DType dtype);
/// The real dtype with the larger epsilon of two differentiable ones.
inline DType coarser(DType a, DType b) { return real_type(epsilon(a) > epsilon(b) ? a : b); }

template <class T>
inline constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

template <class T>
inline constexpr bool kIsComplex = false;
template <class T>
inline constexpr bool kIsComplex<std::complex<T>> = true;

/// Calls `f.operator()<T>()` with the C++ type that stores `dtype`, which must be in the set.
template <const DTypeSet& Allowed, class F>
void visit_dtype(DType dtype, F&& f) {
  require_dtype(dtype, Allowed);
  const auto each = [&]<class... T>() {
    const auto one = [&]<class U>() {
      if constexpr (Allowed.contains(dtype_of<U>())) {
        if (dtype == dtype_of<U>()) f.template operator()<U>();
      }
    };
    (one.template operator()<T>(), ...);
  };
  each.template operator()<bool, std::int32_t, std::int64_t, Float16, BFloat16, float, double,
                           std::complex<float>, std::complex<double>>();
}

}  // namespace twingrad::detail
