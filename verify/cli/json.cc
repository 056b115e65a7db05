#include "twingrad/verify/cli/json.h"

#include <array>
#include <cmath>

#include "twingrad/core/fail.h"
#include "twingrad/verify/findings.h"

namespace twingrad::cli {
namespace {

Json number(double value) {
  return std::isfinite(value) ? Json(value) : Json(detail::number_text(value));
}

Json number(std::complex<double> value) {
  return value.imag() == 0 ? number(value.real())
                           : Json::array({number(value.real()), number(value.imag())});
}

Json number(const std::optional<double>& value) { return value ? number(*value) : Json(); }

Json unless_empty(const std::string& name) { return name.empty() ? Json() : Json(name); }

Json element(const Finding& finding) {
  return {{"index", std::vector<std::int64_t>(finding.index.begin(), finding.index.end())},
          {"value", number(finding.value)},
          {"expected", number(finding.expected)},
          {"tolerance", number(finding.tolerance)}};
}

Json json_of(const Finding& finding, const std::vector<std::string>& input_names) {
  static constexpr std::array kComparisons = {"twins",    "differences", "precision",
                                              "symmetry", "determinism", "missing"};
  Json json = {{"comparison", kComparisons.at(static_cast<std::size_t>(finding.comparison))},
               {"op", unless_empty(finding.op)},
               {"backward_op", unless_empty(finding.backward_op)},
               {"order", finding.order},
               {"elements", finding.elements},
               {"input", unless_empty(detail::subject_of(finding, input_names))}};
  json.update(element(finding));
  return json;
}

}  // namespace

Json json_of(const std::optional<Resolution>& resolution) {
  if (!resolution) return {};
  return {{"element", number(resolution->element)}, {"whole", number(resolution->whole)}};
}

Json json_of(const std::vector<CrossCheck>& checks) {
  Json listed = Json::array();
  for (const CrossCheck& check : checks) {
    listed.push_back({{"name", check.name},
                      {"error", check.error ? Json(*check.error) : Json()},
                      {"fault", unless_empty(check.fault)}});
  }
  return listed;
}

Json json_of(const CheckReport& report) {
  Json orders = Json::array();
  for (const OrderErrors& errors : report.orders) {
    orders.push_back({{"order", orders.size() + 1},
                      {"kernel_vs_composite", number(errors.twins)},
                      {"vs_finite_differences", number(errors.differences)},
                      {"resolution", json_of(errors.resolution)}});
  }
  return {{"verdict", to_string(report.verdict)},
          {"difference_dtype", to_string(report.difference_dtype)},
          {"evaluations", report.evaluations},
          {"resolution", json_of(report.resolution)},
          {"orders", orders},
          {"finding", report.finding ? json_of(*report.finding, report.input_names) : Json()},
          {"diagnosis", unless_empty(report.diagnosis)},
          {"transforms", json_of(report.transforms)},
          {"notes", report.notes}};
}

Json json_of(const VjpReport& report) {
  Json claims = Json::array();
  for (const ClaimReport& claim : report.claims) {
    Json worst = Json::array();
    for (const Finding& finding : claim.worst) worst.push_back(element(finding));
    claims.push_back({{"input", claim.name},
                      {"verdict", to_string(claim.verdict)},
                      {"elements", claim.elements},
                      {"wrong", claim.wrong},
                      {"unjudged", claim.unjudged},
                      {"error", number(claim.error)},
                      {"resolution", json_of(claim.resolution)},
                      {"diagnosis", unless_empty(claim.diagnosis)},
                      {"worst", worst},
                      {"warnings", claim.warnings}});
  }
  return {{"verdict", to_string(report.verdict)},
          {"reference_dtype", to_string(report.reference_dtype)},
          {"resolution", json_of(report.resolution)},
          {"claims", claims}};
}

std::string json_text(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace twingrad::cli
