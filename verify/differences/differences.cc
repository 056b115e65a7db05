#include "twingrad/verify/differences/differences.h"

#include <algorithm>
#include <cmath>

#include "twingrad/autograd/observe/twin_check.h"
#include "twingrad/verify/diagnosis.h"
#include "twingrad/verify/differences/evidence.h"
#include "twingrad/verify/differences/groups.h"

namespace twingrad::detail {
namespace {

constexpr std::size_t kGroupsOfOneVariable = 4;
constexpr std::size_t kGroupsOfTheRest = 16;
// Enough to corner one element among any number, with some false trails.
constexpr int kMostSplits = 96;

// Many small kinks can pass for a curve, so a group fails only at this multiple of its tolerance.
constexpr double kGroupMargin = 2;

const Blocks kOneBlock;

class Differ {
 public:
  Differ(const Level& level, const CheckOptions& options, Draws& draws)
      : level_(level),

        prober_(level, options, draws),
        variables_(prober_.variables()),
        gradient_(prober_.gradient()),
        are_outputs_finite_(prober_.are_outputs_finite()),
        evidence_(prober_, {false, options.rtol, options.atol}) {}

  DifferenceResult run(bool diagnoses) {
    for (const Part& part : parts_of(variables_)) {
      const bool is_alone = part.size() == 1 && is_large(variables_[part[0]]);
      const Blocks blocks = is_alone ? prober_.blocks_of(part[0]) : kOneBlock;
      check(part, blocks, is_alone ? kGroupsOfOneVariable : kGroupsOfTheRest);
      if (!fault_) continue;
      report(*fault_);
      if (diagnoses) result_.diagnosis = diagnosis_of(*fault_, blocks);
      return std::move(result_);
    }
    if (!are_outputs_finite_ && !result_.unjudged)
      result_.unjudged = Finding{.order = level_.order, .input = -1};
    result_.worst_error = prober_.worst_error();
    for (std::size_t k = 0; k < variables_.size(); ++k) {
      result_.proofs.push_back(evidence_.proof(k));
      result_.maps.push_back(map_of(k));
    }
    return std::move(result_);
  }

 private:
  struct Fault {
    Group group;
    Reading reading;
    bool is_aligned;
  };

  bool can_move(std::size_t i) const {
    return std::isfinite(prober_.values()[i]) &&
           (are_outputs_finite_ || std::isfinite(gradient_[i]));
  }

  Group movable_in(const Part& part) {
    Group all;
    for (const std::size_t k : part) {
      for (std::size_t i = variables_[k].begin; i < variables_[k].end; ++i) {
        if (can_move(i)) {
          all.push_back(i);
        } else {
          leave_open(i);
        }
      }
    }
    return all;
  }

  void check(const Part& part, const Blocks& blocks, std::size_t group_count) {
    Group all = movable_in(part);
    const bool is_elementwise = blocks.count >= all.size();
    const auto term = [&](std::size_t i) {
      return std::abs(gradient_[i]) * std::max(std::abs(prober_.values()[i]), 1.0);
    };
    const std::vector<Group> groups = split_by_size(all, is_elementwise ? 1 : group_count, term);
    for (const Group& group : groups) judge_afresh(group, blocks);
    for (Group& edge : is_elementwise ? std::vector<Group>() : edges_of(part, variables_)) {
      std::erase_if(edge, [&](std::size_t i) { return !can_move(i); });
      judge_afresh(edge, blocks);
    }

    // Errors near the resolution may cancel along one direction, but hardly along three.
    const bool repeats =
        !is_elementwise && all.size() > groups.size() && level_.precision != kFloat64;
    for (int round = 1; repeats && round < 3 && !fault_ && !result_.unjudged; ++round) {
      prober_.redraw();
      for (const Group& group : groups) judge_afresh(group, blocks);
    }
    std::erase_if(all, [&](std::size_t i) { return !evidence_.vouches_for(i); });
    if (!fault_ && all.size() > kGroupsOfTheRest) judge_together(all);
  }

  // Splitting a large group to corner its kinks would take long, and the verdict is the same.
  void judge_afresh(const Group& group, const Blocks& blocks) {
    const std::size_t work = gradient_.size() + prober_.output_count() + 1;
    rough_splits_left_ = static_cast<int>(std::min<std::size_t>((1U << 18) / work, 48));
    splits_left_ = kMostSplits;
    judge(group, blocks, false);
  }

  // A wrong factor shows in the slope along the gradient, however many elements share it.
  void judge_together(const Group& all) {
    const Reading reading = prober_.probe(all, kOneBlock, {.is_aligned = true})[0];
    if (reading.outcome == Reading::kDiffers) return corner(all, true);
    if (reading.outcome == Reading::kAgrees)
      evidence_.add_whole(all, reading, kGroupMargin * reading.tolerance + reading.error());
  }

  // Once there is a fault, it only adds to the picture.
  void judge(const Group& group, const Blocks& blocks, bool is_aligned) {
    const std::vector<Reading> readings = prober_.probe(group, blocks, {.is_aligned = is_aligned});
    Group differing;
    Group rough;
    std::vector<std::size_t> sizes(blocks.count);
    for (const std::size_t i : group) ++sizes[blocks.of_number(i)];
    for (const std::size_t i : group) {
      const Reading& reading = readings[blocks.of_number(i)];
      if (reading.outcome != Reading::kRough) evidence_.add(i, reading, is_aligned);
      if (reading.outcome == Reading::kDiffers) differing.push_back(i);
      if (reading.outcome != Reading::kRough) continue;
      if (sizes[blocks.of_number(i)] > 1 && rough_splits_left_ > 0) {
        rough.push_back(i);
      } else {
        leave_open(i);
      }
    }
    if (blocks.count > 1) {
      test_alone(differing, blocks, readings);
    } else if (!fault_ && !differing.empty()) {
      corner(differing, is_aligned);
    }
    if (fault_ || rough.empty()) return;
    --rough_splits_left_;
    const auto [first, second] = halves_of(rough, blocks);
    judge(first, blocks, is_aligned);
    if (!fault_) judge(second, blocks, is_aligned);
  }

  // A block may only seem to differ, because the search for blocks missed one of its outputs.
  void test_alone(Group differing, const Blocks& blocks, const std::vector<Reading>& readings) {
    constexpr int kMostAlone = 3;
    const auto excess = [&](std::size_t i) { return readings[blocks.of_number(i)].excess(); };

    for (int tries = 0; tries < kMostAlone && !fault_ && !differing.empty(); ++tries) {
      const std::size_t worst = blocks.of_number(
          *std::max_element(differing.begin(), differing.end(),
                            [&](std::size_t a, std::size_t b) { return excess(a) < excess(b); }));
      const auto rest =
          std::stable_partition(differing.begin(), differing.end(),
                                [&](std::size_t i) { return blocks.of_number(i) == worst; });
      judge({differing.begin(), rest}, kOneBlock, false);
      differing.erase(differing.begin(), rest);
    }
    if (!fault_ && !differing.empty()) judge(differing, kOneBlock, false);
  }

  // Finds the smallest part of a differing group that still differs.
  void corner(const Group& group, bool is_aligned) {
    if (group.size() > 1 && splits_left_-- > 0) {
      const auto [first, second] = halves_of(group, kOneBlock);
      judge(first, kOneBlock, is_aligned);
      if (!fault_) judge(second, kOneBlock, is_aligned);
      if (fault_) return;
    }
    const Reading reading = prober_.probe(group, kOneBlock, {is_aligned, true})[0];
    const double least = group.size() == 1 ? 0 : kGroupMargin * reading.tolerance;
    if (reading.outcome == Reading::kDiffers && !(reading.error() <= least)) {
      fault_ = {group, reading, is_aligned};
    } else if (reading.outcome == Reading::kAgrees) {
      for (const std::size_t i : group) evidence_.add(i, reading, is_aligned);
    } else {
      leave_open(group[0]);
    }
  }

  void leave_open(std::size_t i) {
    if (!result_.unjudged) result_.unjudged = finding(i, NAN);
  }

  Finding finding(std::size_t i, double expected) const {
    const std::size_t k = segment_at(variables_, i);
    const Segment& x = variables_[k];
    const Element claimed(x.of(gradient_), i - x.begin, x.shape, x.dtype);
    const bool is_real_part = (i - x.begin) % x.parts() == 0;
    return {.order = level_.order,
            .input = static_cast<int>(level_.tower.variables(level_.order)[k]),
            .index = claimed.index,
            .value = claimed.value,
            .expected = is_real_part ? std::complex(expected, claimed.value.imag())
                                     : std::complex(claimed.value.real(), expected)};
  }

  void report(const Fault& fault) {
    const std::size_t i = fault.group[0];
    const Reading& reading = fault.reading;
    const bool is_one = fault.group.size() == 1;
    const double move = is_one ? prober_.direction(i, fault.is_aligned, reading.is_relative) : 1;
    Finding& found = result_.wrong.emplace(finding(i, reading.estimate / move));
    found.tolerance = reading.tolerance / std::abs(move);
    if (!is_one) {
      found.value = reading.claimed;
      found.expected = reading.estimate;
      found.elements = std::ssize(fault.group);
    }

    const std::size_t k = segment_at(variables_, i);
    result_.maps = {map_of(k)};
    result_.proofs = {evidence_.proof_of_failure(k)};
  }

  std::string diagnosis_of(const Fault& fault, const Blocks& blocks) {
    const std::size_t i = fault.group[0];
    const Reading& reading = fault.reading;
    const Segment& x = variables_[segment_at(variables_, i)];
    const auto numbers_in = [&](const Box& box) {
      Group group;
      for_each_run(x, box, [&](std::size_t first, std::size_t last) {
        for (std::size_t n = x.begin + first; n < x.begin + last; ++n) {
          if (can_move(n)) group.push_back(n);
        }
        return true;
      });
      return group;
    };
    const auto is_right = [&](std::span<const double> candidate, const Box& box, bool skips_zeros) {
      Group group = numbers_in(box);
      std::erase_if(group, [&](std::size_t n) { return skips_zeros && gradient_[n] == 0; });
      return agrees(group, blocks, {.replacement = candidate, .first_replaced = x.begin});
    };
    const Reading along =
        prober_.probe(numbers_in(whole_of(x.shape)), kOneBlock, {.is_aligned = true})[0];
    return diagnose(
        {.segment = x,
         .values = x.of(gradient_),
         .wrong = fault.group.size() == 1 ? std::optional(i - x.begin) : std::nullopt,
         .expected = reading.estimate / prober_.direction(i, fault.is_aligned, reading.is_relative),
         .factor = along.outcome == Reading::kDiffers ? along.claimed / along.estimate
                                                      : reading.claimed / reading.estimate,
         .wrong_count = 0,
         .is_right = is_right});
  }

  bool agrees(const Group& group, const Blocks& blocks, const ProbeOptions& options) {
    const std::vector<Reading> readings = prober_.probe(group, blocks, options);
    Group differing;
    std::copy_if(group.begin(), group.end(), std::back_inserter(differing), [&](std::size_t i) {
      return readings[blocks.of_number(i)].outcome == Reading::kDiffers;
    });
    return differing.empty() ||
           (blocks.count > 1 &&
            prober_.probe(differing, kOneBlock, options)[0].outcome == Reading::kAgrees);
  }

  ErrorMap map_of(std::size_t k) const {
    ErrorMap map = evidence_.map(k);
    map.input = static_cast<int>(level_.tower.variables(level_.order)[k]);
    return map;
  }

  const Level& level_;

  Prober prober_;
  const Segments& variables_;
  const Numbers& gradient_;
  const bool are_outputs_finite_;

  Evidence evidence_;

  int splits_left_ = 0;
  int rough_splits_left_ = 0;
  std::optional<Fault> fault_;
  DifferenceResult result_;
};

}  // namespace

DifferenceResult check_differences(const Level& level, const CheckOptions& options, Draws& draws,
                                   bool diagnoses) {
  return Differ(level, options, draws).run(diagnoses);
}

}  // namespace twingrad::detail
