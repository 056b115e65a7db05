#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <ostream>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "twingrad/program/functions.h"
#include "twingrad/verify/check_op.h"
#include "twingrad/verify/cli/json.h"
#include "twingrad/verify/cli/progress.h"
#include "twingrad/verify/cli/table.h"
#include "twingrad/verify/findings.h"
#include "twingrad/verify/resolution.h"

namespace twingrad::cli {
namespace {

using detail::Op;

constexpr std::array kOthers = {"compiled vs eager", "vmap vs loop",     "forward vs reverse",
                                "taylor vs nested",  "pattern vs dense", "device vs cpu"};

struct Row {
  const Op* op = nullptr;
  std::vector<std::string> dtypes{};
  int samples = 0;
  OrderErrors worst{};
  std::map<std::string, std::optional<double>> others{};
  Verdict verdict = Verdict::kPass;
  std::vector<detail::SampleReport> problems{};

  void add(const detail::SampleReport& sample) {
    ++samples;
    for (const OrderErrors& errors : sample.report.orders) {
      // An empty figure is less than any other.
      worst = {std::max(worst.twins, errors.twins), std::max(worst.differences, errors.differences),
               detail::coarser(worst.resolution, errors.resolution)};
    }
    verdict = detail::worse(verdict, sample.report.verdict);
    bool agrees = true;
    for (const CrossCheck& check : sample.others) {
      others[check.name] = std::max(others[check.name], check.error);
      agrees = agrees && check.fault.empty();
    }
    if (!agrees) verdict = Verdict::kFail;
    if (!sample.report.ok() || !agrees) problems.push_back(sample);
  }

  std::optional<double> error_of(const std::string& name) const {
    const auto found = others.find(name);
    return found != others.end() ? found->second : std::nullopt;
  }
};

std::vector<DType> chosen_dtypes(const Flags& flags) {
  if (!flags.has("dtype")) return {kFloat64, kComplex128};
  const std::optional<DType> dtype = detail::dtype_named(*flags.one("dtype"));
  if (dtype && detail::is_differentiable(*dtype)) return {*dtype};
  refuse("--dtype must be ", detail::kInexact, ", got ", *flags.one("dtype"));
}

std::vector<const Op*> chosen_ops(const Flags& flags, const std::vector<DType>& dtypes) {
  const auto has_samples = [&](const Op& op) {
    return std::any_of(dtypes.begin(), dtypes.end(),
                       [&](DType t) { return has_samples_in(op, t); });
  };
  std::vector<const Op*> ops;
  for (const std::string& name : flags.operands()) {
    const Op* const op = detail::find_op(name);
    if (op == nullptr) {
      refuse(detail::language::find_function(name) != nullptr
                 ? text(name, " is not an op")
                 : detail::language::unknown_function(name));
    }
    if (!has_samples(*op)) refuse(name, " takes ", op->dtypes, ", not ", dtypes[0]);
    ops.push_back(op);
  }
  for (const Op& op : detail::op_table()) {
    if (flags.operands().empty() && has_samples(op)) ops.push_back(&op);
  }
  return ops;
}

std::string table_of(const std::vector<Row>& rows) {
  Table table;
  const std::span others(kOthers.data(), kOthers.size() - (default_device().is_cpu() ? 1 : 0));
  const auto shown = [](std::optional<double> error) {
    return error ? absl::StrFormat("%.1e", *error) : "-";
  };
  std::vector<std::string> cells = {
      "op", "dtypes", "samples", "kernel vs composite", "vs finite differences", "resolution"};
  for (const char* name : others)
    cells.push_back(absl::StrReplaceAll(name, {{"device", to_string(default_device())}}));
  cells.emplace_back("verdict");
  table.add(cells);
  std::string problems;
  for (const Row& row : rows) {
    const std::optional<Resolution>& resolution = row.worst.resolution;
    cells = {row.op->name,
             absl::StrJoin(row.dtypes, ","),
             text(row.samples),
             shown(row.worst.twins),
             shown(row.worst.differences),
             shown(resolution ? std::optional(resolution->element) : std::nullopt)};
    for (const char* name : others) cells.push_back(shown(row.error_of(name)));
    cells.push_back(to_string(row.verdict));
    table.add(cells);

    for (const auto& [call, report, checks] : row.problems) {
      problems += text("\n", call, "\n", report);
      for (const CrossCheck& check : checks)
        problems += check.fault.empty() ? "" : text(check.name, ": ", check.fault, "\n");
    }
  }
  const auto count = [&](Verdict verdict) {
    return std::count_if(rows.begin(), rows.end(),
                         [=](const Row& row) { return row.verdict == verdict; });
  };
  return text(table.text(), problems, "\n", count(Verdict::kPass), " passed, ",
              count(Verdict::kFail), " failed, ", count(Verdict::kInconclusive), " inconclusive\n");
}

Json json_of(const Row& row) {
  Json problems = Json::array();
  for (const auto& [call, report, checks] : row.problems)
    problems.push_back(
        {{"call", call}, {"report", cli::json_of(report)}, {"checks", cli::json_of(checks)}});
  Json json = {
      {"op", row.op->name},
      {"verdict", to_string(row.verdict)},
      {"dtypes", row.dtypes},
      {"samples", row.samples},
      {"kernel_vs_composite", row.worst.twins ? Json(*row.worst.twins) : Json()},
      {"vs_finite_differences", row.worst.differences ? Json(*row.worst.differences) : Json()},
      {"resolution", cli::json_of(row.worst.resolution)}};
  for (const char* name : kOthers) {
    const std::optional<double> error = row.error_of(name);
    json[absl::StrReplaceAll(name, {{" ", "_"}})] = error ? Json(*error) : Json();
  }
  json["problems"] = problems;
  return json;
}

ExitStatus verify(const Flags& flags, const Console& console) {
  const CheckOptions options{.order = order_of(flags), .seed = seed_of(flags)};
  const std::vector<DType> dtypes = chosen_dtypes(flags);
  const std::vector<const Op*> ops = chosen_ops(flags, dtypes);
  std::vector<Row> rows;
  Verdict verdict = Verdict::kPass;
  for (Progress progress(console); const Op* op : ops) {
    progress.show("verifying ", op->name, " (", rows.size() + 1, " of ", ops.size(), ")");
    Row& row = rows.emplace_back(Row{op});
    for (const DType dtype : dtypes) {
      if (!has_samples_in(*op, dtype)) continue;
      row.dtypes.push_back(to_string(dtype));
      for (const detail::SampleReport& sample : check_op(*op, dtype, options)) row.add(sample);
    }
    verdict = detail::worse(verdict, row.verdict);
  }
  Json listed = Json::array();
  for (const Row& row : rows) listed.push_back(json_of(row));
  console.out << (flags.has("json") ? json_text({{"verdict", to_string(verdict)},
                                                 {"order", options.order},
                                                 {"seed", options.seed},
                                                 {"device", to_string(default_device())},
                                                 {"ops", listed}})
                                    : table_of(rows));
  return status_of(verdict);
}

}  // namespace

Command verify_command() {
  return {
      "verify",
      "[OP...]",
      "Checks every built-in op, or those named, on its samples",
      {kOrderFlag,
       {"dtype", "T", "the samples' dtype (default: float64, and complex128 where it is taken)"},
       kSeedFlag,
       kDeviceFlag,
       kJsonFlag},
      verify};
}

}  // namespace twingrad::cli
