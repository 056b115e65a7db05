#include "twingrad/kernels/cpu/elementwise/convert.h"

#include <algorithm>
#include <array>
#include <concepts>
#include <cstring>

#include "twingrad/core/device_code.h"
#include "twingrad/core/dtype_traits.h"
#include "twingrad/core/half.h"

namespace twingrad::detail::cpu {
namespace {

#include "twingrad/kernels/math/convert.inc"

// Fills dense rows, each with one value. A row's last store runs on into the next row, so short
// ones need no loop over their ends. Returns how many rows that leaves room for.
template <class T>
std::int64_t repeat_along_rows(const T* x, std::int64_t stride, std::int64_t rows,
                               std::int64_t columns, T* y) {
  constexpr std::int64_t kRun = 32 / sizeof(T);
  const std::int64_t roomy = std::max<std::int64_t>(rows - (kRun + columns - 2) / columns, 0);
  for (std::int64_t row = 0; row < roomy; ++row, y += columns) {
    std::array<T, kRun> run;
    run.fill(x[row * stride]);
    for (std::int64_t c = 0; c < columns; c += kRun) std::memcpy(y + c, run.data(), sizeof(run));
  }
  return roomy;
}

// From a few dense columns to dense rows. The fixed width lets the compiler shuffle whole vectors.
template <std::int64_t Columns, class T>
void interleave(const T* __restrict x, std::int64_t step, std::int64_t rows, T* __restrict y) {
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t c = 0; c < Columns; ++c) y[row * Columns + c] = x[c * step + row];
  }
}

template <class To, class From>
void convert(const Patch& from, const Patch& to, std::int64_t rows, std::int64_t columns) {
  const std::int64_t step = from.column_stride;
  const std::int64_t to_step = to.column_stride;
  std::int64_t row = 0;
  if constexpr (std::is_same_v<To, From> && std::is_floating_point_v<To>) {
    if (step == 0 && to_step == 1 && to.row_stride == columns && columns > 0) {
      row = repeat_along_rows(reinterpret_cast<const To*>(from.data), from.row_stride, rows,
                              columns, reinterpret_cast<To*>(to.data));
    } else if (from.row_stride == 1 && to_step == 1 && to.row_stride == columns && columns >= 2 &&
               columns <= 4) {
      constexpr std::array kByWidth{interleave<2, To>, interleave<3, To>, interleave<4, To>};
      return kByWidth[columns - 2](reinterpret_cast<const To*>(from.data), step, rows,
                                   reinterpret_cast<To*>(to.data));
    }
  }
  for (; row < rows; ++row) {
    const From* const x = reinterpret_cast<const From*>(from.data) + row * from.row_stride;
    To* const y = reinterpret_cast<To*>(to.data) + row * to.row_stride;
    if (to_step == 1 && step == 0) {
      std::fill_n(y, columns, converted<To>(*x));
    } else if (to_step == 1 && step == 1) {
      for (std::int64_t i = 0; i < columns; ++i) y[i] = converted<To>(x[i]);
    } else {
      for (std::int64_t i = 0; i < columns; ++i) y[i * to_step] = converted<To>(x[i * step]);
    }
  }
}

// In the order of `DType`.
template <class... T>
struct Converters {
  template <class From>
  static constexpr std::array<Converter, kDTypeCount> kFrom = {convert<T, From>...};
  static constexpr std::array<std::array<Converter, kDTypeCount>, kDTypeCount> kAll = {kFrom<T>...};
};

}  // namespace

Converter converter(DType from, DType to) {
  using All = Converters<bool, std::int32_t, std::int64_t, Float16, BFloat16, float, double,
                         std::complex<float>, std::complex<double>>;
  return All::kAll[static_cast<std::size_t>(from)][static_cast<std::size_t>(to)];
}

}  // namespace twingrad::detail::cpu
