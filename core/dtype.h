#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <type_traits>

namespace twingrad {

enum class DType : std::uint8_t {
  kBool,
  kInt32,
  kInt64,
  kFloat16,
  kBFloat16,
  kFloat32,
  kFloat64,
  kComplex64,
  kComplex128,
};
using enum DType;

/// The half types as stored, for `from_blob` and `data`. To read their values, ask for floats.
struct Float16 {
  std::uint16_t bits;
};
struct BFloat16 {
  std::uint16_t bits;
};

constexpr bool is_integer(DType dtype) { return dtype == kInt32 || dtype == kInt64; }
constexpr bool is_floating(DType dtype) { return dtype >= kFloat16 && dtype <= kFloat64; }
constexpr bool is_complex(DType dtype) { return dtype >= kComplex64; }

/// Bytes per element.
constexpr std::int64_t itemsize(DType dtype) {
  constexpr std::int64_t kSizes[] = {1, 4, 8, 2, 2, 4, 8, 8, 16};
  return kSizes[static_cast<std::size_t>(dtype)];
}

/// The dtype of a binary op on two tensors of rank 1 or more, as in PyTorch.
DType promote_types(DType a, DType b);

/// "float32" and the like.
std::string to_string(DType dtype);
std::ostream& operator<<(std::ostream& out, DType dtype);

/// The dtype that stores the C++ type `T`.
template <class T>
constexpr DType dtype_of() {
  using U = std::remove_cv_t<T>;
  constexpr bool kSigned = std::is_integral_v<U> && std::is_signed_v<U>;
  if constexpr (std::is_same_v<U, bool>) {
    return kBool;
  } else if constexpr (kSigned && sizeof(U) >= 4) {
    return sizeof(U) == 4 ? kInt32 : kInt64;
  } else if constexpr (std::is_same_v<U, Float16> || std::is_same_v<U, BFloat16>) {
    return std::is_same_v<U, Float16> ? kFloat16 : kBFloat16;
  } else if constexpr (std::is_same_v<U, float> || std::is_same_v<U, double>) {
    return sizeof(U) == 4 ? kFloat32 : kFloat64;
  } else {
    static_assert(std::is_same_v<U, std::complex<float>> || std::is_same_v<U, std::complex<double>>,
                  "twingrad has no dtype for this C++ type");
    return sizeof(U) == 8 ? kComplex64 : kComplex128;
  }
}

}  // namespace twingrad
