#include <algorithm>
#include <optional>
#include <ostream>

#include "absl/strings/str_split.h"
#include "twingrad/core/io/file.h"
#include "twingrad/verify/cli/job.h"
#include "twingrad/verify/cli/json.h"
#include "twingrad/verify/cli/progress.h"
#include "twingrad/verify/gradcheck.h"

namespace twingrad::cli {
namespace {

// A program as a function from its inputs to the tensors of its last value.
class Subject {
 public:
  Subject(const Flags& flags, const Console& console) : job_(read_job(flags)), progress_(console) {
    for (const auto& [name, x] : job_.inputs) {
      names.push_back(name);
      inputs.push_back(x);
    }
    if (inputs.empty()) refuse("there is nothing to differentiate for; give inputs with --in");
  }

  Function function() {
    return [this](const std::vector<Value>& values) {
      Inputs named;
      for (std::size_t i = 0; i < names.size(); ++i) named.emplace_back(names[i], values[i]);
      const Argument last = job_.script.run(as_variables(named));
      if (last.tensors().empty()) refuse("the program's last value is ", last, ", not a tensor");
      return last.tensors();
    };
  }

  CheckProgress progress() {
    return [this](const std::string& line) { progress_.show(line); };
  }

  int variable(const char* flag, const std::string& name) const {
    const auto found = std::find(names.begin(), names.end(), name);
    if (found == names.end())
      refuse("--", flag, " ", name, ": there is no such input", suggestion(name, names));
    const DType dtype = inputs[found - names.begin()].stored().dtype();
    if (!detail::is_differentiable(dtype))
      refuse("--", flag, " ", name, ": it is ", dtype, ", and has no gradient");
    return static_cast<int>(found - names.begin());
  }

  /// The floating and complex inputs, but not a program file's buffers.
  std::vector<int> default_variables() const {
    std::vector<int> all;
    for (std::size_t i = 0; i + job_.buffers < inputs.size(); ++i) {
      if (detail::is_differentiable(inputs[i].stored().dtype())) all.push_back(static_cast<int>(i));
    }
    return all;
  }

  std::vector<std::string> names;
  ValueList inputs;

 private:
  Job job_;
  Progress progress_;
};

CheckReport check_derivatives(const Flags& flags, const Console& console) {
  if (flags.has("grad-output"))
    refuse("--grad-output goes with --claim; without one, cotangents are random");
  CheckOptions options{.order = order_of(flags),
                       .seed = seed_of(flags),
                       .rtol = flags.tolerance("rtol"),
                       .atol = flags.tolerance("atol"),
                       .transforms = flags.has("transforms")};
  Subject subject(flags, console);
  options.progress = subject.progress();
  if (flags.has("wrt")) {
    const std::vector<std::string> chosen = absl::StrSplit(*flags.one("wrt"), ',');
    for (const std::string& name : chosen) {
      options.wrt.push_back(subject.variable("wrt", std::string(absl::StripAsciiWhitespace(name))));
    }
  } else {
    options.wrt = subject.default_variables();
  }
  CheckReport report = gradcheck(subject.function(), subject.inputs, options);
  report.input_names = subject.names;
  return report;
}

ValueList read_cotangents(const Flags& flags, const std::vector<Value>& outputs) {
  const std::vector<std::string> specs = flags.all("grad-output");
  const bool is_scalar = outputs.size() == 1 && !outputs[0].is_sparse() &&
                         outputs[0].dense().numel() == 1 && is_floating(outputs[0].dense().dtype());
  if (specs.size() != outputs.size() && !(specs.empty() && is_scalar)) {
    refuse("the program's last value is ", Argument(outputs), ", so it needs ", outputs.size(),
           " --grad-output (a file, a literal or None), got ", specs.size());
  }
  ValueList cotangents;
  for (const std::string& spec : specs)
    cotangents.push_back(spec == "None" ? Value() : read_tensor(spec));
  return cotangents;
}

VjpReport check_claims(const Flags& flags, const Console& console) {
  for (const char* flag : {"wrt", "order", "transforms"}) {
    if (!flags.has(flag)) continue;
    refuse("--", flag, " does not go with --claim, which judges the gradient of the last value; ",
           "for a higher order, make that value a grad with create_graph=True");
  }
  VjpOptions options{seed_of(flags), flags.tolerance("rtol"), flags.tolerance("atol")};
  Subject subject(flags, console);
  options.progress = subject.progress();
  ValueList claims;
  claims.resize(subject.inputs.size());
  for (const std::string& spec : flags.all("claim")) {
    const auto [name, source] = split_assignment("claim", spec);
    const int i = subject.variable("claim", name);
    if (claims[i].defined()) refuse("--claim gives ", name, " twice");
    const Value claim = read_tensor(source, name);
    if (claim.shape() != subject.inputs[i].shape()) {
      refuse("--claim ", spec, " has shape ", claim.shape(), ", but ", name, " has shape ",
             subject.inputs[i].shape());
    }
    claims[i] = claim;
  }
  const Function f = subject.function();
  const ValueList cotangents = read_cotangents(flags, f.on_values(subject.inputs));
  VjpReport report = check_vjp(f, subject.inputs, cotangents, claims, options);
  for (ClaimReport& claim : report.claims) claim.name = subject.names[claim.input];
  return report;
}

ExitStatus check(const Flags& flags, const Console& console) {
  // Opened first, so that a bad path costs no check.
  std::optional<detail::AtomicFile> page;
  if (flags.has("html")) {
    const std::filesystem::path path = *flags.one("html");
    if (path.extension() != ".html" && path.extension() != ".htm")
      refuse("--html ", path.string(), ": expected a name that ends in .html");
    page.emplace(path);
  }
  const auto print = [&](const auto& report) {
    if (page) {
      page->write(to_html(report));
      page->commit();
    }
    console.out << (flags.has("json") ? json_text(json_of(report)) : to_string(report));
    return status_of(report.verdict);
  };
  return flags.has("claim") ? print(check_claims(flags, console))
                            : print(check_derivatives(flags, console));
}

}  // namespace

Command check_command() {
  return {
      "check",
      "PROGRAM",
      "Checks the derivatives of a program's last value, or gradients computed elsewhere",
      {kInFlag,
       {"wrt", "A,B", "the inputs to differentiate for (default: all floating and complex ones)"},
       kOrderFlag,
       {"transforms", nullptr, "also check vmap, forward mode, taylor and sparse Jacobians"},
       {"claim", "NAME=FILE", "judge this gradient for the input NAME against float64", true},
       {"grad-output", "FILE",
        "with --claim: each output's cotangent, as a file, a literal or None", true},
       {"rtol", "R", "widen each tolerance by R times the expected value"},
       {"atol", "A", "widen each tolerance by A"},
       {"html", "FILE", "also write a page with the verdict and a heat map of the errors"},
       kSeedFlag,
       kDeviceFlag,
       kJsonFlag},
      check};
}

}  // namespace twingrad::cli
