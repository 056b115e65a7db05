#pragma once

#include <algorithm>
#include <cstddef>

namespace twingrad::detail {

/// A string literal as a template argument.
template <std::size_t N>
struct Name {
  constexpr Name() = default;
  constexpr Name(const char (&literal)[N]) { std::copy_n(literal, N, chars); }

  template <std::size_t M>
  constexpr Name<N + M - 1> operator+(const char (&suffix)[M]) const {
    Name<N + M - 1> joined;
    std::copy_n(suffix, M, std::copy_n(chars, N - 1, joined.chars));
    return joined;
  }

  char chars[N]{};
};

}  // namespace twingrad::detail
