#pragma once

#include <array>
#include <cstdint>

namespace twingrad::detail {

/// Philox4x32-10 (Salmon et al. 2011): 128 random bits for each key and counter.
constexpr std::array<std::uint64_t, 2> philox(std::uint64_t key, std::uint64_t counter) {
  const auto low = [](std::uint64_t word) { return static_cast<std::uint32_t>(word); };
  const auto high = [](std::uint64_t word) { return static_cast<std::uint32_t>(word >> 32); };
  std::array<std::uint32_t, 4> state = {low(counter), high(counter), 0, 0};
  std::array<std::uint32_t, 2> round_key = {low(key), high(key)};
  for (int round = 0; round < 10; ++round) {
    const std::uint64_t first = std::uint64_t{0xD2511F53} * state[0];
    const std::uint64_t second = std::uint64_t{0xCD9E8D57} * state[2];
    state = {high(second) ^ state[1] ^ round_key[0], low(second),
             high(first) ^ state[3] ^ round_key[1], low(first)};
    round_key = {round_key[0] + 0x9E3779B9, round_key[1] + 0xBB67AE85};
  }
  return {std::uint64_t{state[1]} << 32 | state[0], std::uint64_t{state[3]} << 32 | state[2]};
}

/// A multiple of 2^-digits in [0, 1), which a type with that many digits holds exactly.
constexpr double unit_interval(std::uint64_t bits, int digits = 53) {
  return static_cast<double>(bits >> (64 - digits)) /
         static_cast<double>(std::uint64_t{1} << digits);
}

}  // namespace twingrad::detail
