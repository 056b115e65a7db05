#include "twingrad/core/dtype.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <ostream>
#include <vector>

#include "twingrad/core/dtype_traits.h"

namespace twingrad {

DType promote_types(DType a, DType b) {
  if (is_complex(a) || is_complex(b)) {
    return std::max(detail::complex_type(a), detail::complex_type(b));
  }
  if (detail::is_half(a) && detail::is_half(b) && a != b) return kFloat32;
  return std::max(a, b);
}

std::string to_string(DType dtype) {
  static constexpr std::array<const char*, detail::kDTypeCount> kNames = {
      "bool",    "int32",   "int64",     "float16",   "bfloat16",
      "float32", "float64", "complex64", "complex128"};
  return kNames.at(static_cast<std::size_t>(dtype));
}

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << to_string(dtype); }

namespace detail {

std::string to_string(DTypeSet dtypes) {
  std::vector<DType> members;
  for (int i = 0; i < kDTypeCount; ++i) {
    if (dtypes.contains(static_cast<DType>(i))) members.push_back(static_cast<DType>(i));
  }
  std::string list;
  for (const DType member : members) {
    if (!list.empty()) list += member == members.back() ? " or " : ", ";
    list += twingrad::to_string(member);
  }
  return list;
}

std::optional<DType> dtype_named(std::string_view name) {
  for (int i = 0; i < kDTypeCount; ++i) {
    if (twingrad::to_string(static_cast<DType>(i)) == name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

void require_dtype(DType dtype, DTypeSet allowed) {
  if (!allowed.contains(dtype)) {
    fail(ErrorCode::kDType, "expected a tensor of ", allowed, ", got ", dtype,
         "; convert it with cast");
  }
}

int fraction_bits(DType dtype) {
  if (is_half(dtype)) return dtype == kFloat16 ? 10 : 7;
  return real_type(dtype) == kFloat32 ? 23 : 52;
}

double epsilon(DType dtype) { return std::ldexp(1.0, -fraction_bits(dtype)); }

double smallest_normal(DType dtype) {
  if (dtype == kFloat16) return 0x1p-14;
  return real_type(dtype) == kFloat64 ? 0x1p-1022 : 0x1p-126;
}

double largest_finite(DType dtype) {
  if (dtype == kFloat16) return 65504;
  if (dtype == kBFloat16) return 0x1.FEp127;
  return real_type(dtype) == kFloat64 ? std::numeric_limits<double>::max()
                                      : std::numeric_limits<float>::max();
}

}  // namespace detail
}  // namespace twingrad
