// Reports as text.
#include "twingrad/verify/report.h"

#include <ostream>

#include "absl/strings/str_format.h"
#include "twingrad/autograd/observe/twin_check.h"
#include "twingrad/verify/check_vjp.h"
#include "twingrad/verify/findings.h"
#include "twingrad/verify/resolution.h"

namespace twingrad {

using namespace detail;

namespace {

using Names = std::vector<std::string>;

std::string place(const Finding& finding, const Names& names) {
  const std::string subject = subject_of(finding, names);
  std::string element = subject.empty() ? ""
                        : finding.elements > 1
                            ? text(subject, ", over ", finding.elements, " elements together")
                            : text(subject, " at ", finding.index);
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

std::string failure_text(const CheckReport& report) {
  const Finding& finding = *report.finding;
  const auto [value_side, expected_side] = sides(finding.comparison);
  const auto [value, expected] = contrasted(finding.value, finding.expected);
  std::string lines = text("  wrong at ", place(finding, report.input_names), ": ", value_side, " ",
                           value, ", ", expected_side, " ", expected);
  if (finding.comparison == Comparison::kMissing)
    lines = text("  no derivative of order ", finding.order);
  if (finding.tolerance > 0) lines += text(" (tolerance ", number_text(finding.tolerance, 2), ")");
  if (!report.diagnosis.empty()) lines += text("\n  diagnosis: ", report.diagnosis);
  if (finding.op.empty()) {
    return lines +
           "\n  no op fails by itself: look for a kink, 0 x inf, or a value that is detached\n";
  }
  lines += text("\n  first op at fault: ", finding.op);
  if (!finding.backward_op.empty())
    lines += text(" (the twins of ", finding.backward_op, " disagree)");
  return lines + "\n";
}

std::string order_line(const CheckReport& report, int order) {
  const OrderErrors& errors = report.orders[order - 1];
  const auto cell = [&](const std::optional<double>& error, Comparison comparison) {
    const bool failed = report.verdict == Verdict::kFail && report.finding &&
                        report.finding->order == order && report.finding->comparison == comparison;
    return failed ? "failed" : error ? absl::StrFormat("%.1e", *error) : "not compared";
  };
  return absl::StrFormat("  %5d  %19s  %21s\n", order, cell(errors.twins, Comparison::kTwins),
                         cell(errors.differences, Comparison::kDifferences));
}

std::string claim_text(const ClaimReport& claim) {
  std::string lines =
      text("  ", claim.name, ": ", claim.verdict, ", ", claim.wrong, " of ", claim.elements,
           " elements wrong",
           claim.verdict == Verdict::kFail && claim.wrong == 0 ? " by themselves" : "",
           claim.error ? text(", largest error ", share_text(*claim.error)) : "", "\n");
  if (claim.unjudged > 0) {
    lines += text("    not judged: ", claim.unjudged,
                  " at a kink, behind a mask that rounding flips, or not finite\n");
  }
  if (claim.resolution) lines += text("    resolution: ", resolution_text(*claim.resolution), "\n");
  if (!claim.diagnosis.empty()) lines += text("    diagnosis: ", claim.diagnosis, "\n");
  constexpr absl::string_view kRow = "    %-14s %18s %18s %10s\n";
  if (!claim.worst.empty())
    lines += absl::StrFormat(kRow, "index", "claimed", "expected", "tolerance");
  for (const Finding& element : claim.worst) {
    const auto [value, expected] = contrasted(element.value, element.expected);
    lines += absl::StrFormat(kRow, to_string(element.index), value, expected,
                             number_text(element.tolerance, 2));
  }
  for (const std::string& warning : claim.warnings) lines += text("    warning: ", warning, "\n");
  return lines;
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
  for (int order = 1; order <= std::ssize(report.orders); ++order)
    lines += order_line(report, order);
  if (report.resolution) {
    lines += text("  resolution: ", resolution_text(*report.resolution), "\n");
  } else if (report.ok() && !report.orders.empty()) {
    lines += "  resolution: none, as every derivative is 0 to rounding, which proves little\n";
  }
  for (const CrossCheck& check : report.transforms) {
    lines += text("  ", check.name, ": ",
                  !check.fault.empty() ? "failed; " + check.fault
                  : check.error        ? absl::StrFormat("%.1e", *check.error)
                                       : "not compared",
                  "\n");
  }
  if (report.verdict == Verdict::kFail && report.finding) {
    lines += failure_text(report);
  } else if (report.finding) {
    lines += text("  not judged: ", place(*report.finding, report.input_names),
                  report.finding->comparison == Comparison::kDifferences
                      ? ", at a kink or a value that is not finite\n"
                      : ", where rounding or overflow changes the course of the computation\n");
  }
  for (const std::string& note : report.notes) lines += text("  note: ", note, "\n");
  return lines;
}

std::string to_string(const VjpReport& report) {
  std::string lines =
      text("check_vjp: ", report.verdict, " (reference in ", report.reference_dtype, ")\n");
  for (const ClaimReport& claim : report.claims) lines += claim_text(claim);
  return lines;
}

std::ostream& operator<<(std::ostream& out, Verdict verdict) { return out << to_string(verdict); }

std::ostream& operator<<(std::ostream& out, const CheckReport& report) {
  return out << to_string(report);
}

std::ostream& operator<<(std::ostream& out, const VjpReport& report) {
  return out << to_string(report);
}

}  // namespace twingrad
