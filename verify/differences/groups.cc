#include "twingrad/verify/differences/groups.h"

#include <algorithm>
#include <limits>
#include <numeric>

namespace twingrad::detail {

bool is_large(const Segment& variable) { return variable.size() > 64; }

std::vector<Part> parts_of(const Segments& variables) {
  constexpr std::size_t kMostAlone = 6;
  Part rest(variables.size());
  std::iota(rest.begin(), rest.end(), 0);
  std::stable_sort(rest.begin(), rest.end(), [&](std::size_t a, std::size_t b) {
    return variables[a].size() > variables[b].size();
  });
  std::vector<Part> parts;
  while (!rest.empty() && parts.size() < kMostAlone && is_large(variables[rest.front()])) {
    parts.push_back({rest.front()});
    rest.erase(rest.begin());
  }
  std::sort(parts.begin(), parts.end());
  std::sort(rest.begin(), rest.end());
  if (!rest.empty()) parts.push_back(rest);
  return parts;
}

std::vector<Group> split_by_size(const Group& all, std::size_t count,
                                 absl::FunctionRef<double(std::size_t)> size) {
  count = std::min(count, all.size());
  if (count <= 1) return std::vector<Group>(count, all);
  std::vector<std::pair<double, std::size_t>> ranked;
  ranked.reserve(all.size());
  for (const std::size_t i : all) {
    const double own = size(i);
    ranked.emplace_back(std::isnan(own) ? -std::numeric_limits<double>::infinity() : -own, i);
  }
  std::sort(ranked.begin(), ranked.end());
  std::vector<Group> groups(count);
  for (std::size_t r = 0; r < ranked.size(); ++r)
    groups[r * count / ranked.size()].push_back(ranked[r].second);
  return groups;
}

std::vector<Group> edges_of(const Part& part, const Segments& variables) {
  constexpr std::size_t kTail = 16;
  std::vector<Group> edges(7);
  for (const std::size_t k : part) {
    const Segment& x = variables[k];
    if (!is_large(x)) continue;
    const std::size_t count = x.size() / x.parts();
    const std::size_t width = x.shape.back();
    auto edge = edges.begin();
    const auto take = [&](std::size_t first, std::size_t end, std::size_t stride) {
      for (std::size_t element = first; element < end; element += stride) {
        for (std::size_t p = 0; p < x.parts(); ++p)
          edge->push_back(x.begin + element * x.parts() + p);
      }
      ++edge;
    };
    take(count - 1, count, 1);
    take(0, 1, 1);
    take(count - kTail, count, 1);
    if (width == 1 || width == count) continue;
    take(count - width, count, 1);
    take(0, width, 1);
    take(width - 1, count, width);
    take(0, count, width);
  }
  std::erase_if(edges, [](const Group& edge) { return edge.empty(); });
  return edges;
}

std::pair<Group, Group> halves_of(const Group& group, const Blocks& blocks) {
  std::vector<std::size_t> sizes(blocks.count);
  for (const std::size_t i : group) ++sizes[blocks.of_number(i)];
  std::vector<std::size_t> seen(blocks.count);
  std::pair<Group, Group> halves;
  for (const std::size_t i : group) {
    const std::size_t block = blocks.of_number(i);
    (2 * seen[block]++ < sizes[block] ? halves.first : halves.second).push_back(i);
  }
  return halves;
}

}  // namespace twingrad::detail
