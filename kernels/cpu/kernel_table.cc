#include "twingrad/kernels/cpu/kernel_table.h"

#include <utility>

#include "twingrad/kernels/cpu/copy.h"

namespace twingrad::detail::cpu {
namespace {

enum class Needs { kNothing, kNoHalves, kDense };

// Converts the arrays that a function cannot take, and converts its results back.
class AdaptedKernel final : public Kernel {
 public:
  AdaptedKernel(KernelFunction function, Needs needs) : function_(function), needs_(needs) {}

  void run(Arrays in, Arrays out, const Attrs& attrs) const override {
    const auto suits = [this](const Array& array) { return this->suits(array); };
    if (std::all_of(in.begin(), in.end(), suits) && std::all_of(out.begin(), out.end(), suits)) {
      return function_(in, out, attrs);
    }
    SmallVector<Array, 6> inputs;
    SmallVector<Array, 6> outputs;
    for (const Array& x : in) inputs.push_back(suits(x) ? x : copy_of(x, compute_type(x.dtype())));
    for (const Array& y : out) outputs.push_back(suits(y) ? y : Array::empty(y.shape(), kFloat32));
    function_(borrow_all(inputs), borrow_all(outputs), attrs);
    for (std::size_t i = 0; i < out.size(); ++i) {
      if (!suits(out[i])) copy(outputs[i], out[i]);
    }
  }

 private:
  bool suits(const Array& array) const {
    if (!array.defined() || needs_ == Needs::kNothing) return true;
    return !is_half(array.dtype()) && (needs_ != Needs::kDense || array.is_contiguous());
  }

  KernelFunction function_;
  Needs needs_;
};

}  // namespace

void KernelTable::add(std::string_view op, std::unique_ptr<Kernel> kernel) {
  kernels_[op] = std::move(kernel);
}

void KernelTable::add(std::string_view op, KernelFunction function) {
  add(op, std::make_unique<AdaptedKernel>(function, Needs::kNothing));
}

void KernelTable::add_widened(std::string_view op, KernelFunction function) {
  add(op, std::make_unique<AdaptedKernel>(function, Needs::kNoHalves));
}

void KernelTable::add_dense(std::string_view op, KernelFunction function) {
  add(op, std::make_unique<AdaptedKernel>(function, Needs::kDense));
}

const Kernel* KernelTable::find(std::string_view op) const {
  const auto found = kernels_.find(op);
  return found == kernels_.end() ? nullptr : found->second.get();
}

}  // namespace twingrad::detail::cpu
