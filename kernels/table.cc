#include "twingrad/kernels/table.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "twingrad/core/transfer.h"

namespace twingrad::detail {
namespace {

enum class Needs { kNothing, kNoHalves, kDense };

// Converts the arrays that a function cannot take, and converts its results back.
class AdaptedKernel final : public Kernel {
 public:
  AdaptedKernel(KernelFunction function, Needs needs, KernelTable::Copy copy)
      : function_(function), needs_(needs), copy_(copy) {}

  void run(Arrays in, Arrays out, const Attrs& attrs) const override {
    const auto suits = [this](const Array& array) { return this->suits(array); };
    if (std::all_of(in.begin(), in.end(), suits) && std::all_of(out.begin(), out.end(), suits)) {
      return function_(in, out, attrs);
    }
    SmallVector<Array, 6> inputs;
    SmallVector<Array, 6> outputs;
    for (const Array& x : in) {
      inputs.push_back(stand_in(x));
      if (!suits(x)) copy_(x, inputs.back());
    }
    for (const Array& y : out) outputs.push_back(stand_in(y));
    function_(borrow_all(inputs), borrow_all(outputs), attrs);
    for (std::size_t i = 0; i < out.size(); ++i) {
      if (!suits(out[i])) copy_(outputs[i], out[i]);
    }
  }

 private:
  bool suits(const Array& array) const {
    if (!array.defined() || needs_ == Needs::kNothing) return true;
    return !is_half(array.dtype()) && (needs_ != Needs::kDense || array.is_contiguous());
  }

  Array stand_in(const Array& x) const {
    return suits(x) ? x : Array::empty(x.shape(), compute_type(x.dtype()), x.device());
  }

  KernelFunction function_;
  Needs needs_;
  KernelTable::Copy copy_;
};

// Input i goes to its window of the output or, with no windows, to all of it.
class CopyKernel final : public Kernel {
 public:
  explicit CopyKernel(KernelTable::Copy copy) : copy_(copy) {}

  void run(Arrays in, Arrays out, const Attrs& attrs) const override {
    if (attrs.windows.empty()) return copy_(in[0], out[0]);
    for (std::size_t i = 0; i < in.size(); ++i) copy_(in[i], sliced(out[0], attrs.windows[i]));
  }

 private:
  KernelTable::Copy copy_;
};

}  // namespace

bool tile_one_dim(std::span<const Window> windows, const Shape& shape) {
  std::vector<std::pair<std::int64_t, std::int64_t>> spans;
  for (const Window& window : windows) {
    if (window.dim != windows[0].dim || window.step != 1) return false;
    spans.emplace_back(window.start, window.length);
  }
  std::ranges::sort(spans);
  std::int64_t end = 0;
  for (const auto& [start, length] : spans) end = start == end ? end + length : -1;
  return !spans.empty() && end == shape[windows[0].dim];
}

KernelTable::KernelTable(Copy copy) : copy_(copy) {
  for (const char* op : {"cast", "full", "cat"}) add(op, std::make_unique<CopyKernel>(copy));
  add("transfer", [](Arrays in, Arrays out, const Attrs& /*attrs*/) { transfer(in[0], out[0]); });
}

void KernelTable::add(std::string_view op, std::unique_ptr<Kernel> kernel) {
  kernels_[op] = std::move(kernel);
}

void KernelTable::add(std::string_view op, KernelFunction function) {
  add(op, std::make_unique<AdaptedKernel>(function, Needs::kNothing, copy_));
}

void KernelTable::add_widened(std::string_view op, KernelFunction function) {
  add(op, std::make_unique<AdaptedKernel>(function, Needs::kNoHalves, copy_));
}

void KernelTable::add_dense(std::string_view op, KernelFunction function) {
  add(op, std::make_unique<AdaptedKernel>(function, Needs::kDense, copy_));
}

const Kernel* KernelTable::find(std::string_view op) const {
  const auto found = kernels_.find(op);
  return found == kernels_.end() ? nullptr : found->second.get();
}

}  // namespace twingrad::detail
