// Integer arithmetic that wraps around on overflow, on every back end.
#pragma once

#include <cstdint>
#include <type_traits>

namespace twingrad::detail {

/// The type in which arithmetic on T wraps around. GPU compilers have no switch for that.
template <class T> using Wrapping =
    std::conditional_t<std::is_same_v<T, std::int32_t>, std::uint32_t,
                       std::conditional_t<std::is_same_v<T, std::int64_t>, std::uint64_t, T>>;

}  // namespace twingrad::detail
