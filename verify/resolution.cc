#include "twingrad/verify/resolution.h"

#include <cmath>

#include "absl/strings/str_format.h"
#include "twingrad/core/shape_rules.h"

namespace twingrad::detail {

Proof proof_from(std::span<const double> gradient, PerNumber bound, double whole,
                 const Leniency& leniency) {
  const double typical = typical_size(gradient);
  if (typical == 0) return {};
  const double allowed = 3 * (leniency.rtol + leniency.atol / typical);
  // The coarsest resolutions that still pass: of the whole, of nine elements in ten, and of any.
  const double whole_limit = (leniency.is_half ? 0.25 : 0.02) + allowed;
  const double most_limit = (leniency.is_half ? 1 : 0.25) + allowed;
  const double any_limit = 40 * most_limit;

  Resolution resolution{.whole = whole};
  std::size_t judged = 0;
  std::size_t coarse = 0;
  for (std::size_t i = 0; i < gradient.size(); ++i) {
    const double unseen = bound(i);
    const double size = std::abs(gradient[i]);
    if (std::isnan(unseen) || !std::isfinite(size)) continue;
    const double share = unseen / std::max(size, typical);
    resolution.element = std::max(resolution.element, share);
    if (std::isinf(whole) && unseen < resolution.whole * size) resolution.whole = unseen / size;
    ++judged;
    coarse += share > most_limit ? 1 : 0;
  }
  if (judged == 0) return {};
  return {resolution,
          resolution.whole > whole_limit || 10 * coarse > judged || resolution.element > any_limit};
}

std::optional<Resolution> coarser(const std::optional<Resolution>& a,
                                  const std::optional<Resolution>& b) {
  if (!a || !b) return a ? a : b;
  return Resolution{std::max(a->element, b->element), std::max(a->whole, b->whole)};
}

std::string share_text(double share) {
  if (share == 0) return "0";
  if (share < 1e-4 || share >= 1e3) return absl::StrFormat("%.1e", share);
  return share < 0.1 ? absl::StrFormat("%.2g%%", 100 * share)
                     : absl::StrFormat("%.0f%%", 100 * share);
}

std::string resolution_text(const Resolution& resolution) {
  return text(share_text(resolution.element), " in one element, ", share_text(resolution.whole),
              " in the whole gradient");
}

ErrorMap error_map(const Segment& segment, PerNumber excess) {
  constexpr std::size_t kMostRows = 64;
  constexpr std::size_t kMostColumns = 128;
  ErrorMap map{.shape = segment.shape};
  if (segment.size() == 0) return map;
  const std::size_t parts = segment.parts();
  const std::size_t width = segment.shape.empty() ? 1 : segment.shape.back();
  const std::size_t height = segment.size() / parts / width;
  const std::size_t rows = std::min(height, kMostRows);
  const std::size_t columns = std::min(width, kMostColumns);
  map.columns = static_cast<std::int64_t>(columns);
  map.cells.assign(rows * columns, NAN);
  std::size_t i = 0;
  for (std::size_t row = 0; row < height; ++row) {
    for (std::size_t column = 0; column < columns; ++column) {
      float& cell = map.cells[row * rows / height * columns + column];
      const std::size_t end = (row * width + (column + 1) * width / columns) * parts;
      for (; i < end; ++i) {
        const double own = excess(i);
        if (own > cell || std::isnan(cell)) cell = static_cast<float>(std::min(own, 1e30));
      }
    }
  }
  return map;
}

}  // namespace twingrad::detail
