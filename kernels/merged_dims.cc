#include "twingrad/kernels/merged_dims.h"

#include "twingrad/core/shape_rules.h"

namespace twingrad::detail {

MergedDims merged_dims(const Shape& shape, Arrays arrays) {
  MergedDims dims;
  for (std::int64_t d = rank(shape) - 1; d >= 0; --d) {
    if (shape[d] == 1) continue;
    MergedDim dim{shape[d]};
    bool continues = !dims.empty();
    for (std::size_t k = 0; k < arrays.size(); ++k) {
      if (arrays[k].defined())
        dim.strides[k] = broadcast_stride(arrays[k].shape(), arrays[k].strides(), d, rank(shape));
      continues = continues && dim.strides[k] == dims.back().strides[k] * dims.back().size;
    }
    if (continues) {
      dims.back().size *= dim.size;
    } else {
      dims.push_back(dim);
    }
  }
  return dims;
}

}  // namespace twingrad::detail
