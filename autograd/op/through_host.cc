#include "twingrad/autograd/op/through_host.h"

#include "twingrad/autograd/op/copies.h"
#include "twingrad/autograd/op/dispatch.h"
#include "twingrad/core/runtime/process_state.h"
#include "twingrad/core/transfer.h"

namespace twingrad::detail {
namespace {

class ThroughHost final : public Kernel {
 public:
  explicit ThroughHost(const Kernel* kernel) : kernel_(kernel) {}

  void run(Arrays in, Arrays out, const Attrs& attrs) const override {
    SmallVector<Array, 6> inputs;
    SmallVector<Array, 6> outputs;
    for (const Array& x : in) inputs.push_back(x.defined() ? dense_on_host(x) : x);
    for (const Array& y : out)
      outputs.push_back(y.defined() ? Array::empty(y.shape(), y.dtype()) : y);
    kernel_->run(borrow_all(inputs), borrow_all(outputs), attrs);
    for (std::size_t k = 0; k < out.size(); ++k) {
      if (out[k].defined()) transfer(outputs[k], out[k]);
    }
  }

 private:
  const Kernel* kernel_;
};

}  // namespace

const Kernel& through_host(const Op& op) {
  const auto& by_row = made_once([] {
    std::vector<ThroughHost> kernels;
    for (const Op& row : op_table()) kernels.emplace_back(row.primitive.kernel);
    return kernels;
  });
  return by_row[&op - op_table().data()];
}

}  // namespace twingrad::detail
