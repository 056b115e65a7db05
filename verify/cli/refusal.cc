#include "twingrad/verify/cli/refusal.h"

#include <algorithm>
#include <numeric>
#include <tuple>
#include <utility>

#include "absl/strings/ascii.h"

namespace twingrad::cli {
namespace {

// Levenshtein's, where a change of case is free.
std::size_t edit_distance(const std::string& a, const std::string& b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const bool same = absl::ascii_tolower(letter) == absl::ascii_tolower(b[j - 1]);
      const std::size_t best = std::min({diagonal + (same ? 0 : 1), row[j] + 1, row[j - 1] + 1});
      diagonal = std::exchange(row[j], best);
    }
  }
  return row.back();
}

}  // namespace

std::string suggestion(const std::string& name, const std::vector<std::string>& candidates) {
  constexpr std::size_t kLongestName = 100;
  std::string nearest;
  std::size_t least = name.size() / 3 + 2;
  for (const std::string& candidate : candidates) {
    if (std::max(name.size(), candidate.size()) > kLongestName) continue;
    const std::size_t distance = edit_distance(name, candidate);
    if (distance < least) std::tie(least, nearest) = std::pair(distance, candidate);
  }
  return nearest.empty() ? "" : text("; did you mean ", nearest, "?");
}

}  // namespace twingrad::cli
