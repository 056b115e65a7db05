#include "twingrad/program/refusal.h"

#include <algorithm>
#include <numeric>
#include <tuple>
#include <utility>

#include "absl/strings/ascii.h"

namespace twingrad::detail::language {
namespace {

// The edits between two names, where a change of case is free and a swap of neighbours is one.
std::size_t edit_distance(std::string a, std::string b) {
  absl::AsciiStrToLower(&a);
  absl::AsciiStrToLower(&b);
  std::vector table(a.size() + 1, std::vector<std::size_t>(b.size() + 1));
  std::iota(table[0].begin(), table[0].end(), 0);
  for (std::size_t i = 1; i <= a.size(); ++i) {
    table[i][0] = i;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      table[i][j] = std::min({table[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1),
                              table[i - 1][j] + 1, table[i][j - 1] + 1});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        table[i][j] = std::min(table[i][j], table[i - 2][j - 2] + 1);
    }
  }
  return table.back().back();
}

}  // namespace

std::string suggestion(const std::string& name, const std::vector<std::string>& candidates) {
  constexpr std::size_t kLongestName = 100;
  std::string nearest;
  // One slip in five letters. A shorter name is one letter away from too many others.
  std::size_t least = std::min<std::size_t>(name.size() / 5, 2) + 1;
  for (const std::string& candidate : candidates) {
    if (std::max(name.size(), candidate.size()) > kLongestName) continue;
    const std::size_t distance = edit_distance(name, candidate);
    if (distance < least) std::tie(least, nearest) = std::pair(distance, candidate);
  }
  return nearest.empty() ? "" : text("; did you mean ", nearest, "?");
}

}  // namespace twingrad::detail::language
