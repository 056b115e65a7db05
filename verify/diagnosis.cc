#include "twingrad/verify/diagnosis.h"

#include "absl/strings/str_join.h"
#include "twingrad/core/shape_rules.h"

namespace twingrad::detail {
namespace {

using std::int64_t;

// With as many digits as it takes to tell the factor from 1.
std::string factor_text(double factor) {
  if (std::abs(factor + 1) < 0.005) return "of the wrong sign";
  const double size = std::abs(factor);
  const double times = std::max(size, 1 / size);
  const double digits = std::clamp(1 - std::floor(std::log10(times - 1)), 3.0, 17.0);
  return text(factor < 0 ? "of the wrong sign and " : "",
              number_text(times, static_cast<int>(digits)), " times too ",
              size > 1 ? "large" : "small");
}

// "the last 4 columns", "row 7"
std::string range_text(const std::string& thing, int64_t begin, int64_t end, int64_t size) {
  const int64_t count = end - begin;
  if (begin > 0 && end < size)
    return count == 1 ? text(thing, " ", begin) : text(thing, "s ", begin, " to ", end - 1);
  return text("the ", begin > 0 ? "last " : "first ",
              count == 1 ? thing : text(count, " ", thing, "s"));
}

struct Region {
  std::string name;
  bool is_plural = false;
};

Region region_of(const Box& box, const Shape& shape) {
  const int64_t last = rank(shape) - 1;
  std::vector<int64_t> narrowed;
  std::vector<std::string> slices;
  bool is_in_one_row = true;
  bool is_in_last_row = true;
  for (int64_t d = 0; d <= last; ++d) {
    const int64_t count = box.end[d] - box.begin[d];
    if (count < shape[d]) narrowed.push_back(d);
    slices.push_back(count == 1          ? text(box.begin[d])
                     : count == shape[d] ? ":"
                                         : text(box.begin[d], ":", box.end[d]));
    is_in_one_row = is_in_one_row && (d == last || count == 1);
    is_in_last_row = is_in_last_row && (d == last || box.begin[d] == shape[d] - 1);
  }
  const auto along = [&](const char* thing, int64_t d, const std::string& after = "") {
    return Region{range_text(thing, box.begin[d], box.end[d], shape[d]) + after,
                  box.end[d] - box.begin[d] > 1};
  };
  const int64_t d = narrowed.back();
  if (d == last && is_in_last_row && (last == 0 || box.end[d] == shape[d]))
    return along("element", d);
  if (d < last && is_in_last_row) return {"the last row", false};
  if (narrowed.size() == 1 && d == last) return along("column", d);
  if (narrowed.size() == 1 && d == last - 1) return along("row", d, d > 0 ? " of each matrix" : "");
  if (narrowed.size() == 1) return along("slice", d, text(" along dim ", d));
  const bool is_one = is_in_one_row && box.end[last] - box.begin[last] == 1;
  return {text(is_one ? "element [" : "the block [", absl::StrJoin(slices, ", "), "]"), false};
}

class Diagnosis {
 public:
  explicit Diagnosis(const Symptoms& symptoms)
      : s_(symptoms), shape_(symptoms.segment.shape), whole_(whole_of(shape_)) {}

  std::string run() {
    if (const std::string what = content_of(whole_, s_.factor); !what.empty())
      return what + " everywhere";
    if (const char* const cure = rearrangement()) return text("right if ", cure);
    if (!s_.wrong) {
      return all_right_but_zeros()
                 ? kZeros
                 : "no element is wrong by itself, but they err together: a term may be missing";
    }

    const Box box = with_more_zeros(box_around(*s_.wrong));
    const bool is_everywhere = box.begin == whole_.begin && box.end == whole_.end;
    const auto [name, is_plural] = is_everywhere ? Region() : region_of(box, shape_);
    const char* const is = is_plural ? " are " : " is ";
    const std::string what =
        is_everywhere ? "" : content_of(box, s_.values[*s_.wrong] / s_.expected);
    if (!what.empty()) return text(name, is, what, ", and the rest is right");
    if (all_right_but_zeros()) return kZeros;
    if (is_scattered(box))
      return text("scattered elements are wrong", is_everywhere ? "" : ", all within ", name);
    return is_everywhere ? "wrong throughout, and by no one factor: a term may be missing"
                         : text("only ", name, is, "wrong");
  }

 private:
  static constexpr const char* kZeros =
      "some elements are 0, unwritten or flushed, and the rest is right";

  bool all_right_but_zeros() const {
    const bool has_zeros =
        s_.wrong ? s_.values[*s_.wrong] == 0 : !all_in(whole_, [](double x) { return x != 0; });
    return has_zeros && s_.is_right(s_.values, whole_, true);
  }

  // Without a count, the middle row stands for the box.
  bool is_scattered(const Box& box) const {
    Box middle = box;
    std::size_t numbers = s_.segment.parts();
    for (int64_t d = 0; d < rank(shape_); ++d) {
      numbers *= box.end[d] - box.begin[d];
      middle.begin[d] = (box.begin[d] + box.end[d]) / 2;
      middle.end[d] = middle.begin[d] + 1;
    }
    if (s_.wrong_count > 0) return 10 * s_.wrong_count < numbers;
    if (rank(shape_) > 1) {
      middle.begin.back() = box.begin.back();
      middle.end.back() = box.end.back();
    }
    return s_.is_right(s_.values, middle, false);
  }

  template <class Test>
  bool all_in(const Box& box, const Test& test) const {
    return for_each_run(s_.segment, box, [&](std::size_t first, std::size_t last) {
      return std::all_of(s_.values.data() + first, s_.values.data() + last, test);
    });
  }

  // Whether the gradient with `number(i)` at each i is right in the box.
  template <class Number>
  bool is_right_with(const Box& box, const Number& number) {
    // It must at least mend the number that is known to be wrong.
    if (s_.wrong && !(std::abs(number(*s_.wrong) - s_.expected) <
                      std::abs(s_.values[*s_.wrong] - s_.expected) / 2))
      return false;
    candidate_.resize(s_.values.size());
    for (std::size_t i = 0; i < candidate_.size(); ++i) candidate_[i] = number(i);
    return s_.is_right(candidate_, box, false);
  }

  std::string content_of(const Box& box, double factor) {
    if (all_in(box, [](double x) { return x == 0; })) return "0";
    if (all_in(box, [](double x) { return !std::isfinite(x); })) return "not finite";
    const bool is_scaled = std::isnormal(factor) && factor != 1 &&
                           is_right_with(box, [&](std::size_t i) { return s_.values[i] / factor; });
    return is_scaled ? factor_text(factor) : "";
  }

  const char* rearrangement() {
    const std::size_t parts = s_.segment.parts();
    const std::size_t count = s_.values.size() / parts;
    const auto is_right_from = [&](const auto& source) {
      return is_right_with(
          whole_, [&](std::size_t i) { return s_.values[source(i / parts) * parts + i % parts]; });
    };
    const auto conjugated = [&](std::size_t i) {
      return i % 2 == 0 ? s_.values[i] : -s_.values[i];
    };
    if (parts == 2 && is_right_with(whole_, conjugated)) return "conjugated";
    if (count < 2) return nullptr;

    const std::size_t width = shape_.back();
    const std::size_t height = rank(shape_) > 1 ? shape_[rank(shape_) - 2] : 1;
    // Each matrix was written in column-major order.
    const auto transposed = [&](std::size_t at) {
      const std::size_t within = at % (width * height);
      return at - within + within % width * height + within / width;
    };
    if (width > 1 && height > 1 && is_right_from(transposed)) return "transposed";
    const auto reversed = [&](std::size_t at) { return at - at % width + width - 1 - at % width; };
    return width > 1 && is_right_from(reversed) ? "its last dim is reversed" : nullptr;
  }

  // The smallest box outside which all is right.
  Box box_around(std::size_t wrong) const {
    const Shape index = unravel(static_cast<int64_t>(wrong / s_.segment.parts()), shape_);
    Box box = whole_;
    for (int64_t d = 0; d < rank(shape_); ++d) {
      const auto is_right = [&](int64_t begin, int64_t end) {
        Box part = box;
        part.begin[d] = begin;
        part.end[d] = end;
        return s_.is_right(s_.values, part, false);
      };
      box.begin[d] = right_count(index[d], is_right);
      box.end[d] -= right_count(shape_[d] - 1 - index[d], [&](int64_t begin, int64_t end) {
        return is_right(shape_[d] - end, shape_[d] - begin);
      });
    }
    return box;
  }

  // An unwritten row may begin or end with elements that are rightly 0.
  Box with_more_zeros(Box box) const {
    for (int64_t d = rank(shape_) - 1; d >= 0; --d) {
      Box wider = box;
      wider.begin[d] = 0;
      wider.end[d] = shape_[d];
      if (box.end[d] - box.begin[d] > 1 && all_in(wider, [](double x) { return x == 0; }))
        box = wider;
    }
    return box;
  }

  // How many of `most` slices are right before the first wrong one. Mostly it is none, all or
  // nearly all.
  static int64_t right_count(int64_t most, absl::FunctionRef<bool(int64_t, int64_t)> is_right) {
    if (most == 0 || !is_right(0, 1)) return 0;
    if (most == 1 || is_right(1, most)) return most;
    int64_t right = 1;
    for (int64_t gap = 4; most - right > 1; gap = std::min(4 * gap, most)) {
      const int64_t middle = std::max((right + most) / 2, most - gap);
      (is_right(right, middle) ? right : most) = middle;
    }
    return right;
  }

  const Symptoms& s_;
  const Shape& shape_;
  const Box whole_;
  Numbers candidate_;
};

}  // namespace

Box whole_of(const Shape& shape) {
  Box box{shape, shape};
  std::fill(box.begin.begin(), box.begin.end(), 0);
  return box;
}

bool for_each_run(const Segment& segment, const Box& box,
                  absl::FunctionRef<bool(std::size_t, std::size_t)> f) {
  const int64_t last = rank(segment.shape) - 1;
  if (last < 0) return f(0, segment.parts());
  const std::size_t length = (box.end[last] - box.begin[last]) * segment.parts();
  for (Shape index = box.begin;;) {
    std::size_t first = 0;
    for (int64_t d = 0; d <= last; ++d) first = first * segment.shape[d] + index[d];
    if (!f(first * segment.parts(), first * segment.parts() + length)) return false;
    int64_t d = last - 1;
    for (; d >= 0 && ++index[d] == box.end[d]; --d) index[d] = box.begin[d];
    if (d < 0) return true;
  }
}

std::string diagnose(const Symptoms& symptoms) { return Diagnosis(symptoms).run(); }

}  // namespace twingrad::detail
