#include <algorithm>
#include <optional>
#include <ostream>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "twingrad/verify/check_op.h"
#include "twingrad/verify/cli/functions.h"
#include "twingrad/verify/cli/json.h"
#include "twingrad/verify/cli/progress.h"
#include "twingrad/verify/cli/table.h"
#include "twingrad/verify/findings.h"
#include "twingrad/verify/resolution.h"

namespace twingrad::cli {
namespace {

using detail::Op;

struct Row {
  const Op* op = nullptr;
  std::vector<std::string> dtypes{};
  int samples = 0;
  OrderErrors worst{};
  std::optional<double> compiled{};
  std::optional<double> batched{};
  std::optional<double> with_cpu{};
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
    compiled = std::max(compiled, sample.compiled.error);
    batched = std::max(batched, sample.batched.error);
    with_cpu = std::max(with_cpu, sample.with_cpu.error);

    const bool agrees = sample.compiled.ok() && sample.batched.ok() && sample.with_cpu.ok();
    if (!agrees) verdict = Verdict::kFail;
    if (!sample.report.ok() || !agrees) problems.push_back(sample);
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
      refuse(find_function(name) != nullptr ? text(name, " is not an op") : unknown_function(name));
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
  const auto add = [&](std::vector<std::string> cells, const std::string& with_cpu) {
    if (!default_device().is_cpu()) cells.insert(cells.end() - 1, with_cpu);
    table.add(cells);
  };
  const auto shown = [](std::optional<double> error) {
    return error ? absl::StrFormat("%.1e", *error) : "-";
  };
  add({"op", "dtypes", "samples", "kernel vs composite", "vs finite differences", "resolution",
       "compiled vs eager", "vmap vs loop", "verdict"},
      text(default_device(), " vs cpu"));
  std::string problems;
  for (const Row& row : rows) {
    const std::optional<Resolution>& resolution = row.worst.resolution;
    add({row.op->name, absl::StrJoin(row.dtypes, ","), text(row.samples), shown(row.worst.twins),
         shown(row.worst.differences),
         shown(resolution ? std::optional(resolution->element) : std::nullopt), shown(row.compiled),
         shown(row.batched), to_string(row.verdict)},
        shown(row.with_cpu));

    for (const auto& [call, report, compiled, batched, with_cpu] : row.problems) {
      problems += text("\n", call, "\n", report);
      for (const std::string& fault : {compiled.fault, batched.fault, with_cpu.fault})
        problems += fault.empty() ? "" : fault + "\n";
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
  for (const auto& [call, report, compiled, batched, with_cpu] : row.problems) {
    problems.push_back({{"call", call},
                        {"report", cli::json_of(report)},
                        {"compiled", compiled.ok() ? Json() : Json(compiled.fault)},
                        {"vmap", batched.ok() ? Json() : Json(batched.fault)},
                        {"device", with_cpu.ok() ? Json() : Json(with_cpu.fault)}});
  }
  return {{"op", row.op->name},
          {"verdict", to_string(row.verdict)},
          {"dtypes", row.dtypes},
          {"samples", row.samples},
          {"kernel_vs_composite", row.worst.twins ? Json(*row.worst.twins) : Json()},
          {"vs_finite_differences", row.worst.differences ? Json(*row.worst.differences) : Json()},
          {"resolution", cli::json_of(row.worst.resolution)},
          {"compiled_vs_eager", row.compiled ? Json(*row.compiled) : Json()},
          {"vmap_vs_loop", row.batched ? Json(*row.batched) : Json()},
          {"device_vs_cpu", row.with_cpu ? Json(*row.with_cpu) : Json()},
          {"problems", problems}};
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
