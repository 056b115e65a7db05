#include "twingrad/kernels/cpu/elementwise/strided_arithmetic.h"

#include <algorithm>

#include "twingrad/core/runtime/parallel.h"
#include "twingrad/core/shape_rules.h"
#include "twingrad/kernels/cpu/elementwise/convert.h"
#include "twingrad/kernels/cpu/elementwise/lines.h"

namespace twingrad::detail::cpu {
namespace {

constexpr std::int64_t kElementsPerPatch = 4096;
constexpr std::int64_t kFewestPatchRows = 12;

// Leaves the dims of a patch in front. If the second is short, as in [edges, 3, width], the third
// takes its place.
bool arrange_for_lines(MergedDims& dims, std::int64_t item) {
  if (dims.size() < 2) return false;
  const std::int64_t* const steps = dims[0].strides;
  const auto is_adjacent = [](std::int64_t step) { return step == 0 || step == 1; };
  if (dims[0].size * item < kShortestLineBytes || dims[0].size > kElementsPerPatch ||
      !is_adjacent(steps[0]) || !is_adjacent(steps[1]) || steps[2] != 1)
    return false;
  if (dims.size() > 2 && dims[1].size < std::min(kFewestPatchRows, dims[2].size))
    std::swap(dims[1], dims[2]);
  return true;
}

}  // namespace

bool run_on_lines(const BlockKernel& kernel, Arrays in, const Array& y) {
  const DType dtype = kernel.dtype;
  const char symbol = kernel.operator_symbol;
  if (!has_line_op(symbol, dtype) || y.dtype() != dtype) return false;
  alignas(double) std::byte numbers[2][sizeof(double)];
  std::byte* origins[] = {in[0].bytes(), in[1].bytes(), y.bytes()};
  for (int k = 0; k < 2; ++k) {
    if (in[k].dtype() == dtype) continue;
    if (in[k].numel() != 1) return false;
    converter(in[k].dtype(), dtype)({std::exchange(origins[k], numbers[k])}, {numbers[k]}, 1, 1);
  }
  const std::int64_t item = itemsize(dtype);
  MergedDims dims = merged_dims(y.shape(), {in[0], in[1], y});
  if (y.numel() == 0 || !arrange_for_lines(dims, item)) return false;

  const auto line = [&](int k) {
    return Line{k, static_cast<std::int32_t>(dims[0].strides[k]), 0, dims[1].strides[k]};
  };
  SmallVector<LineOp, 2> ops{{.x = line(0)},
                             {symbol == '*'   ? LineOp::kMul
                              : symbol == '+' ? LineOp::kAdd
                                              : LineOp::kSub,
                              kernel.absorbing, line(1)}};
  if (symbol == '*' && line(0).step + line(1).step > 0)
    ops = {product_of(line(0), line(1), kernel.absorbing)};
  const std::int64_t length = dims[0].size;
  const std::int64_t height =
      ceil_div(kElementsPerPatch, length * kFewestPatchRows) * kFewestPatchRows;
  // The patches go in the order of memory, so the dim that gave up its place counts first.
  const std::int64_t inner =
      dims.size() > 2 && dims[2].strides[2] < dims[1].strides[2] ? dims[2].size : 1;
  const std::int64_t bands = ceil_div(dims[1].size, height);
  const LineKernel run = line_kernel(dtype, length);
  parallel_for(y.numel() / (length * dims[1].size) * bands,
               2 * length * std::min(height, dims[1].size),
               [&](std::int64_t begin, std::int64_t end) {
                 for (std::int64_t patch = begin; patch < end; ++patch) {
                   const std::int64_t row = patch / inner % bands * height;
                   std::byte* bases[3];
                   for (int k = 0; k < 3; ++k)
                     bases[k] = origins[k] + row * dims[1].strides[k] * item;
                   std::int64_t plane = patch / (inner * bands) * inner + patch % inner;
                   for (std::size_t d = 2; d < dims.size(); plane /= dims[d++].size) {
                     for (int k = 0; k < 3; ++k)
                       bases[k] += plane % dims[d].size * dims[d].strides[k] * item;
                   }
                   run({{ops.data(), ops.size()},
                        bases,
                        std::min(height, dims[1].size - row),
                        length,
                        line(2)});
                 }
               });
  return true;
}

}  // namespace twingrad::detail::cpu
