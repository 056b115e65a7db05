// Kernels that read or write at positions given by a tensor.
#include <algorithm>

#include "twingrad/core/shape_rules.h"
#include "twingrad/kernels/cpu/copy.h"
#include "twingrad/kernels/cpu/kernel_table.h"

namespace twingrad::detail::cpu {
namespace {

// Copies indices to int64, if they all lie in [0, attrs.size). Later kernels so read a private
// copy, which they can trust.
void checked_index_kernel(Arrays in, Arrays out, const Attrs& attrs) {
  copy(in[0], out[0]);
  const auto* const first = out[0].data<std::int64_t>();
  const auto* const last = first + out[0].numel();
  const std::int64_t limit = attrs.size;
  const auto* const bad = std::find_if(
      first, last, [limit](std::int64_t index) { return index < 0 || index >= limit; });
  if (bad == last) return;
  fail(ErrorCode::kIndex, "index",
       out[0].rank() > 0 ? text(unravel(bad - first, out[0].shape())) : "", " is ", *bad,
       ", but the indexed dim has size ", limit, "; indices must lie in [0, ", limit, ")");
}

}  // namespace

void add_index_kernels(KernelTable& table) { table.add("checked_index", checked_index_kernel); }

}  // namespace twingrad::detail::cpu
