#include "twingrad/verify/report.h"

#include <ostream>

#include "absl/strings/str_format.h"
#include "twingrad/autograd/twins.h"

namespace twingrad {

using namespace detail;

namespace {

std::string place(const Finding& finding, int input_count) {
  if (finding.order == 0) return text("output ", finding.input, " at ", finding.index);
  const std::string order = text("order ", finding.order);
  if (finding.input < 0) return order;
  return finding.input < input_count
             ? text(order, ", input ", finding.input, " at ", finding.index)
             : text(order, ", cotangent ", finding.input - input_count, " at ", finding.index);
}

std::pair<const char*, const char*> sides(Comparison comparison) {
  switch (comparison) {
    case Comparison::kTwins:
      return {"kernel", "composite"};
    case Comparison::kDifferences:
      return {"derivative", "finite differences"};
    case Comparison::kPrecision:
      return {"derivative", "in float64"};
    case Comparison::kSymmetry:
      return {"u'Hv", "v'Hu"};
    case Comparison::kDeterminism:
      break;
  }
  return {"first run", "second run"};
}

std::string failure_text(const Finding& finding, int input_count) {
  const auto [value_side, expected_side] = sides(finding.comparison);
  std::string lines =
      text("  wrong at ", place(finding, input_count), ": ", value_side, " ",
           value_text(finding.value), ", ", expected_side, " ", value_text(finding.expected));
  if (finding.tolerance > 0) lines += text(" (tolerance ", number_text(finding.tolerance, 2), ")");
  if (finding.op.empty()) {
    return lines + "\n  no op fails by itself: is a value detached, or computed on the host?\n";
  }
  lines += text("\n  first op at fault: ", finding.op);
  if (!finding.backward_op.empty())
    lines += text(" (the twins of ", finding.backward_op, " disagree)");
  return lines + "\n";
}

}  // namespace

std::string to_string(Verdict verdict) {
  if (verdict == Verdict::kInconclusive) return "inconclusive";
  return verdict == Verdict::kPass ? "pass" : "fail";
}

std::string to_string(const CheckReport& report) {
  std::string lines = text("gradcheck: ", report.verdict, " (", report.evaluations,
                           " evaluations, differences in ", report.difference_dtype, ")\n");
  if (!report.orders.empty()) lines += "  order  kernel vs composite  vs finite differences\n";
  for (std::size_t k = 0; k < report.orders.size(); ++k) {
    const bool failed = report.verdict == Verdict::kFail && k + 1 == report.orders.size();
    lines += failed ? absl::StrFormat("  %5d  %19s\n", k + 1, "failed")
                    : absl::StrFormat("  %5d  %19.1e  %21.1e\n", k + 1, report.orders[k].twins,
                                      report.orders[k].differences);
  }
  if (report.verdict == Verdict::kFail) {
    lines += failure_text(*report.finding, report.input_count);
  } else if (report.finding) {
    lines += text("  not judged: ", place(*report.finding, report.input_count),
                  ", at a kink or a value that is not finite\n");
  }
  for (const std::string& note : report.notes) lines += text("  note: ", note, "\n");
  return lines;
}

std::ostream& operator<<(std::ostream& out, Verdict verdict) { return out << to_string(verdict); }

std::ostream& operator<<(std::ostream& out, const CheckReport& report) {
  return out << to_string(report);
}

}  // namespace twingrad
