#include "twingrad/kernels/cpu/simd/row_target.h"

#include <hwy/targets.h>

#include <algorithm>

#include "twingrad/core/runtime/process_state.h"
#include "twingrad/kernels/cpu/elementwise/copy.h"

namespace twingrad::detail::cpu {
namespace {

class ByRowWidth final : public Kernel {
 public:
  ByRowWidth(const std::shared_ptr<const KernelTable>& best,
             const std::shared_ptr<const KernelTable>& avx2, std::string_view op)
      : best_(best, best->find(op)), avx2_(avx2, avx2->find(op)) {}

  void run(Arrays in, Arrays out, const Attrs& attrs) const override {
    const Array& rows =
        *std::find_if(in.begin(), in.end(), [](const Array& x) { return x.rank() >= 2; });
    const std::int64_t bytes = rows.shape().back() * itemsize(compute_type(rows.dtype()));
    (prefers_avx2(bytes) ? avx2_ : best_)->run(in, out, attrs);
  }

 private:
  std::shared_ptr<const Kernel> best_;
  std::shared_ptr<const Kernel> avx2_;
};

std::shared_ptr<const KernelTable> table_from(AddKernels add) {
  const auto table = std::make_shared<KernelTable>(copy);
  add(*table);
  return table;
}

}  // namespace

bool prefers_avx2(std::int64_t row_bytes) {
  const bool has_both =
      made_once([] { return (~hwy::SupportedTargets() & (HWY_AVX3 | HWY_AVX2)) == 0; });
  return has_both && (row_bytes <= 32 || row_bytes == 96);
}

void add_by_row_width(KernelTable& table, AddKernels best, AddKernels avx2) {
  if (avx2 == nullptr) return best(table);
  const auto wide = table_from(best);
  const auto narrow = table_from(avx2);
  for (const auto& [op, kernel] : wide->all()) {
    if (table.find(op) == nullptr) table.add(op, std::make_unique<ByRowWidth>(wide, narrow, op));
  }
}

}  // namespace twingrad::detail::cpu
