#pragma once

#include <complex>
#include <string>

#include "twingrad/core/array.h"

namespace twingrad::detail {

inline constexpr std::int64_t kMostShownInFull = 1000;

/// The elements as nested lists in aligned columns, for text that starts `indent` columns in. An
/// array with more elements than the above shows only the ends of each dim.
std::string elements_text(const Array& array, int digits, int indent);

/// As "1-2j".
std::string complex_text(std::complex<double> value, int digits);

}  // namespace twingrad::detail
