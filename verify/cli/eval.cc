#include <iomanip>
#include <ostream>

#include "twingrad/core/random.h"
#include "twingrad/verify/cli/commands.h"
#include "twingrad/verify/cli/compiled.h"
#include "twingrad/verify/cli/job.h"

namespace twingrad::cli {
namespace {

// A list of tensors has a line for each.
void print(const Argument& value, std::ostream& out) {
  if (const Value tensor = value.as_value(); tensor.defined()) {
    out << std::setprecision(detail::real_type(tensor.stored().dtype()) == kFloat64 ? 12 : 7)
        << tensor.storing(tensor.stored().detach()) << "\n";
  } else if (value.tensors().empty()) {
    out << to_string(value) << "\n";
  } else {
    for (const Argument& element : *value.get<Argument::List>()) print(element, out);
  }
}

ExitStatus eval(const Flags& flags, const Console& console) {
  const BackwardGuard path(flags.path());
  const Job job = read_job(flags);
  Variables variables = as_variables(job.inputs);
  std::vector<std::string> names = job.script.assigned_names();
  for (const auto& [name, value] : variables) names.push_back(name);
  const Outputs outputs(flags.all("out"), names);

  const GeneratorGuard draws{Generator(seed_of(flags))};
  const auto wanted_values = [&](Variables& known) {
    const Argument last = job.script.run(known);
    Argument::List wanted;
    for (const std::string& name : outputs.names()) wanted.push_back(known.at(name));
    return outputs.empty() ? last : Argument(wanted);
  };
  const Argument wanted = flags.has("compile") ? run_compiled(wanted_values, variables).value
                                               : wanted_values(variables);
  if (outputs.empty()) {
    print(wanted, console.out);
    return kSuccess;
  }
  auto next = wanted.get<Argument::List>()->begin();
  for (const std::string& name : outputs.names()) variables[name] = *next++;
  outputs.write(variables);
  return kSuccess;
}

}  // namespace

Command eval_command() {
  return {"eval",
          "PROGRAM",
          "Runs a program, and writes the named values or prints the last one",
          {kInFlag,
           {"out", "NAME=FILE",
            "a .npy or .mtx file, or a .safetensors file, which several may share", true},
           kBackwardFlag,
           kSeedFlag,
           kDeviceFlag,
           {"compile", nullptr, "run the program under twingrad::compile"}},
          eval};
}

}  // namespace twingrad::cli
