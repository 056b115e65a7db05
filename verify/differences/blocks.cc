#include "twingrad/verify/differences/blocks.h"

#include <bit>

#include "twingrad/core/shape_rules.h"

namespace twingrad::detail {
namespace {

// Each bit of an index splits the elements in two. If an output depends on one side only, it has
// the very value that it has when all elements move as that side does. That gives one bit of its
// block's number.
class BlockSearch {
 public:
  BlockSearch(std::size_t outputs, OutputsAfterMove at)
      : at_(at),
        ahead_(at([](std::size_t) { return true; })),
        back_(at([](std::size_t) { return false; })),
        can_tell_(ahead_.size() == outputs && back_.size() == outputs),
        digits_(outputs) {}

  bool moved(std::size_t j) const { return std::abs(ahead_[j] - back_[j]) > 0; }
  std::int64_t digit(std::size_t j) const { return digits_[j]; }

  /// Returns how many low bits of the index along a dim do not separate the outputs. The others are
  /// each output's `digit`.
  int joined_bits(std::size_t stride, std::size_t size) {
    std::fill(digits_.begin(), digits_.end(), 0);
    int bits = static_cast<int>(std::bit_width(size - 1));
    for (; can_tell_ && bits > 0; --bits) {
      const Numbers mixed = at_(
          [&](std::size_t element) { return (element / stride % size >> (bits - 1) & 1) != 0; });
      if (!separates(mixed)) break;
      for (std::size_t j = 0; j < digits_.size(); ++j)
        digits_[j] = 2 * digits_[j] + (mixed[j] == ahead_[j] ? 1 : 0);
    }
    return bits;
  }

 private:
  bool separates(const Numbers& mixed) const {
    if (mixed.size() != digits_.size()) return false;
    for (std::size_t j = 0; j < mixed.size(); ++j) {
      if (std::abs(mixed[j] - ahead_[j]) > 0 && std::abs(mixed[j] - back_[j]) > 0) return false;
    }
    return true;
  }

  OutputsAfterMove at_;
  const Numbers ahead_;
  const Numbers back_;
  const bool can_tell_;
  std::vector<std::int64_t> digits_;
};

}  // namespace

Blocks find_blocks(const Segment& variable, std::size_t outputs, OutputsAfterMove at) {
  BlockSearch search(outputs, at);
  Blocks blocks{.first_number = variable.begin,
                .numbers = std::vector<std::int64_t>(variable.size()),
                .outputs = std::vector<std::int64_t>(outputs)};
  std::size_t stride = variable.size() / variable.parts();
  for (const std::size_t size : variable.shape) {
    stride /= size;
    const int joined = search.joined_bits(stride, size);
    const auto radix = static_cast<std::int64_t>((size - 1) >> joined) + 1;
    if (radix == 1) continue;
    blocks.count *= radix;
    for (std::size_t i = 0; i < variable.size(); ++i) {
      const auto digit = static_cast<std::int64_t>(i / variable.parts() / stride % size >> joined);
      blocks.numbers[i] = blocks.numbers[i] * radix + digit;
    }
    for (std::size_t j = 0; j < outputs; ++j) {
      std::int64_t& block = blocks.outputs[j];
      const bool is_known = block != Blocks::kNone && search.moved(j) && search.digit(j) < radix;
      block = is_known ? block * radix + search.digit(j) : Blocks::kNone;
    }
  }
  return blocks;
}

}  // namespace twingrad::detail
