// A hash of the bytes of a contiguous array. It runs twice for each saved input that the host may
// write, so its pieces take the NH hash of UMAC (Black et al., 1999), at one product for 8 bytes.
// Abseil's hash, which is several times slower, only joins them.
#include <array>
#include <atomic>
#include <string_view>

#include "absl/hash/hash.h"
#include "twingrad/core/runtime/parallel.h"
#include "twingrad/kernels/cpu/kernel_table.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "twingrad/kernels/cpu/reduce/fingerprint_simd.cc"
#include <hwy/foreach_target.h>

#include "twingrad/kernels/cpu/simd/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace twingrad::detail::cpu::HWY_NAMESPACE {

constexpr std::int64_t kPieceWords = 512;
constexpr std::int64_t kPieceBytes = 8 * kPieceWords;

// They need only have no pattern.
alignas(64) constexpr std::array<std::uint64_t, kPieceWords> kHashKeys = [] {
  std::array<std::uint64_t, kPieceWords> keys{};
  std::uint64_t state = 1;
  for (std::uint64_t& key : keys) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    key = (state ^ state >> 32) * 0x9E3779B97F4A7C15U;
  }
  return keys;
}();

template <class Words>
Words product_of_halves(Words words) {
#if HWY_TARGET == HWY_SCALAR
  return Words((words.raw & 0xFFFFFFFF) * (words.raw >> 32));
#else
  const hn::ScalableTag<std::uint32_t> halves;
  return hn::MulEven(hn::BitCast(halves, words), hn::BitCast(halves, hn::ShiftRight<32>(words)));
#endif
}

std::uint64_t hash_of_piece(const char* bytes) {
  const hn::ScalableTag<std::uint64_t> d;

  auto sum = hn::Zero(d);
  for (std::size_t i = 0; i < kHashKeys.size(); i += hn::Lanes(d)) {
    auto words = hn::Zero(d);
    hwy::CopyBytes<sizeof words>(bytes + 8 * i, &words);
    words = hn::Add(words, hn::Load(d, kHashKeys.data() + i));
    sum = hn::Add(sum, product_of_halves(words));
  }
  return hn::GetLane(hn::SumOfLanes(d, sum));
}

std::uint64_t hash_of_bytes(std::string_view bytes) {
  const std::int64_t pieces = std::ssize(bytes) / kPieceBytes;
  std::atomic<std::uint64_t> total = absl::HashOf(bytes.substr(pieces * kPieceBytes));
  parallel_for(pieces, kPieceWords / 4, [&](std::int64_t begin, std::int64_t end) {
    std::uint64_t sum = 0;
    for (std::int64_t i = begin; i < end; ++i)
      sum += absl::HashOf(i, hash_of_piece(bytes.data() + i * kPieceBytes));
    total += sum;
  });
  return total;
}

}  // namespace twingrad::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace twingrad::detail::cpu {

HWY_EXPORT(hash_of_bytes);

void add_fingerprint_kernel(KernelTable& table) {
  table.add("fingerprint", [](Arrays in, Arrays out, const Attrs& /*attrs*/) {
    const std::string_view bytes(in[0].data<char>(), in[0].numel() * itemsize(in[0].dtype()));
    *out[0].data<std::uint64_t>() = HWY_DYNAMIC_DISPATCH(hash_of_bytes)(bytes);
  });
}

}  // namespace twingrad::detail::cpu
#endif
