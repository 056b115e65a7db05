// The checks that run a function's own ops elsewhere: in a compiled program, or on another device.
#include "twingrad/autograd/compile/compile.h"
#include "twingrad/core/fail.h"
#include "twingrad/verify/cross/agreement.h"
#include "twingrad/verify/cross/checks.h"

namespace twingrad::detail {

CrossCheck check_compiled(const Function& f, const std::vector<Value>& inputs,
                          const CheckOptions& options) {
  const auto eager = [&](const Point& at) { return derivatives(f, inputs, at, options.order); };
  const auto compiled = [&](const Point& at) -> Point { return compile(eager)(at); };
  CrossCheck check{"compiled vs eager"};
  compare(check, variables_in(inputs), {"when compiled", compiled}, {"eagerly", eager},
          options.seed);
  return check;
}

CrossCheck check_against_cpu(const Function& f, const std::vector<Value>& inputs,
                             const CheckOptions& options) {
  const Device device = default_device();
  CrossCheck check{"device vs cpu"};
  if (device.is_cpu()) return check;
  std::vector<Value> moved;
  moved.reserve(inputs.size());
  for (const Value& x : inputs) moved.push_back(x.storing(x.stored().detach().to(Device::cpu())));
  const auto on_cpu = [&](const Point& at) { return derivatives(f, moved, at, options.order); };
  const auto on_device = [&](const Point& /*at*/) {
    const DeviceGuard there(device);
    return derivatives(f, inputs, variables_in(inputs), options.order);
  };
  const DeviceGuard here(Device::cpu());
  compare(check, variables_in(moved), {text("on ", device), on_device}, {"on the CPU", on_cpu},
          options.seed);
  return check;
}

}  // namespace twingrad::detail
