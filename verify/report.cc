#include "twingrad/verify/report.h"

#include <ostream>

#include "absl/strings/str_format.h"
#include "twingrad/autograd/observe/twin_check.h"
#include "twingrad/verify/findings.h"

namespace twingrad {

using namespace detail;

namespace {

using Names = std::vector<std::string>;

std::string place(const Finding& finding, const Names& names) {
  const std::string subject = subject_of(finding, names);
  std::string element = subject.empty() ? "" : text(subject, " at ", finding.index);
  if (finding.order == 0) return element;
  return text("order ", finding.order, element.empty() ? "" : ", ", element);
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
    case Comparison::kMissing:
      break;
  }
  return {"first run", "second run"};
}

std::string failure_text(const Finding& finding, const Names& names) {
  const auto [value_side, expected_side] = sides(finding.comparison);
  std::string lines =
      text("  wrong at ", place(finding, names), ": ", value_side, " ", value_text(finding.value),
           ", ", expected_side, " ", value_text(finding.expected));
  if (finding.comparison == Comparison::kMissing)
    lines = text("  no derivative of order ", finding.order);
  if (finding.tolerance > 0) lines += text(" (tolerance ", number_text(finding.tolerance, 2), ")");
  if (finding.op.empty()) {
    return lines +
           "\n  no op fails by itself: look for a kink, 0 x inf, or a value that is detached\n";
  }
  lines += text("\n  first op at fault: ", finding.op);
  if (!finding.backward_op.empty())
    lines += text(" (the twins of ", finding.backward_op, " disagree)");
  return lines + "\n";
}

}  // namespace

std::string detail::subject_of(const Finding& finding, const Names& input_names) {
  if (finding.input < 0) return "";
  if (finding.order == 0) return text("output ", finding.input);
  const auto cotangent = finding.input - std::ssize(input_names);
  return cotangent < 0 ? input_names[finding.input] : text("cotangent ", cotangent);
}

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
    lines += failure_text(*report.finding, report.input_names);
  } else if (report.finding) {
    lines += text("  not judged: ", place(*report.finding, report.input_names),
                  report.finding->comparison == Comparison::kPrecision
                      ? ", where rounding or overflow changes the course of the computation\n"
                      : ", at a kink or a value that is not finite\n");
  }
  for (const std::string& note : report.notes) lines += text("  note: ", note, "\n");
  return lines;
}

std::ostream& operator<<(std::ostream& out, Verdict verdict) { return out << to_string(verdict); }

std::ostream& operator<<(std::ostream& out, const CheckReport& report) {
  return out << to_string(report);
}

}  // namespace twingrad
