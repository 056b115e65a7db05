#include "twingrad/core/fail.h"

#include <array>
#include <charconv>
#include <cmath>

namespace twingrad::detail {
namespace {

template <class... Format>
std::string formatted(double value, Format... format) {
  if (std::isnan(value)) return "nan";  // The sign of a NaN means nothing.
  std::array<char, 64> buffer{};
  char* const first = buffer.data();
  return {first, std::to_chars(first, first + buffer.size(), value, format...).ptr};
}

}  // namespace

std::string number_text(double value) { return formatted(value); }

std::string number_text(double value, int digits) {
  return formatted(value, std::chars_format::general, digits);
}

std::string attributed(const std::string& message) {
  return text(current_call != nullptr ? current_call : "twingrad", ": ", message);
}

}  // namespace twingrad::detail
