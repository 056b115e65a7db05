#include <cstring>

#include "tests/support.h"
#include "twingrad/core/backend.h"

namespace twingrad {
namespace {

// Host memory and the CPU's kernels under another name, without `exp`.
class Mirror final : public detail::Backend {
 public:
  std::string_view name() const override { return "mirror"; }
  void* allocate(std::size_t bytes, int /*index*/) const override {
    ++live_blocks;
    return ::operator new(bytes);
  }
  void deallocate(void* block, std::size_t /*bytes*/, int /*index*/) const noexcept override {
    --live_blocks;
    ::operator delete(block);
  }
  void copy(void* to, const void* from, std::size_t bytes) const override {
    std::memcpy(to, from, bytes);
  }
  const detail::Kernel* find_kernel(std::string_view op) const override {
    return op == "exp" ? nullptr : detail::cpu_backend().find_kernel(op);
  }

  mutable int live_blocks = 0;
};

TEST(Device, ASecondBackEndRunsForwardAndBackward) {
  const Mirror mirror;
  const Device device(mirror, 1);
  {
    const Tensor x = tensor({3.0, 0.0, 5.0, 2.0}, {.device = device, .requires_grad = true});
    for (const Backward path : kPaths) {
      const Tensor g = grad(sum(cumprod(x, 0) * 2), x, {.backward = path});
      EXPECT_EQ(to_string(g), "tensor([2, 96, 0, 0], float64, mirror:1)");
    }
    EXPECT_GT(mirror.live_blocks, 0);
    EXPECT_FAILS(x + ones({4}), kDevice, "add", "mirror:1 and cpu");
    EXPECT_FAILS(exp(x), kDevice, "exp", "no kernel");
  }
  EXPECT_EQ(mirror.live_blocks, 0);
}

}  // namespace
}  // namespace twingrad
