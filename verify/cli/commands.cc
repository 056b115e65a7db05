#include "twingrad/verify/cli/commands.h"

#include <algorithm>
#include <limits>
#include <ostream>

#include "twingrad/kernels/cuda/load.h"
#include "twingrad/verify/cli/table.h"
#include "twingrad/verify/gradcheck.h"

namespace twingrad::cli {
namespace {

constexpr const char* kProgramHelp = R"(
PROGRAM is text, or @FILE, in a small subset of Python. Statements end at a newline or ";":
  y = cumprod(x / w, 0); g = grad(sum(y ** 2), x, create_graph=True); grad(sum(g), [x, w])
It may also be a FILE.safetensors from save_program, whose tensors join the inputs.
"twingrad ops" lists the functions. Floating and complex inputs require gradients.
)";

constexpr const char* kStatusHelp =
    "\nExit status: 0 success, 1 a check failed, 2 bad usage or input, 3 inconclusive.\n";

void print_overview(const std::vector<Command>& commands, std::ostream& out) {
  Table table;
  for (const Command& command : commands) table.add({command.name, command.summary});
  out << "usage: twingrad COMMAND [--help]\nChecks derivatives, and computes them.\n\n"
      << table.text("  ") << "\nFor example:\n"
      << "  twingrad check 'cumprod(x, 0)' --in 'x=[3,0,5,2]' --order 3\n"
      << kStatusHelp;
}

void print_help(const Command& command, std::ostream& out) {
  Table table;
  for (const Flag& flag : command.flags) {
    table.add({text("--", flag.name, flag.value != nullptr ? text(" ", flag.value) : "",
                    flag.repeats ? "..." : ""),
               flag.help});
  }
  out << "usage: twingrad " << command.name << " " << command.operands << " [FLAG...]\n"
      << command.summary << ".\n\n"
      << table.text("  ") << (command.operands == std::string("PROGRAM") ? kProgramHelp : "")
      << kStatusHelp;
}

bool asks_for_help(const std::string& word) { return word == "--help" || word == "-h"; }

ExitStatus dispatch(const std::vector<std::string>& words, const Console& console) {
  const std::vector<Command> commands = {verify_command(), check_command(), eval_command(),
                                         explain_command(), ops_command()};
  if (words.empty() || asks_for_help(words[0]) || words[0] == "help") {
    print_overview(commands, words.empty() ? console.err : console.out);
    return words.empty() ? kBadInput : kSuccess;
  }
  if (words[0] == "--version") {
    console.out << "twingrad " << TWINGRAD_VERSION << "\n";
    return kSuccess;
  }
  std::vector<std::string> names;
  for (const Command& command : commands) {
    names.emplace_back(command.name);
    if (command.name != words[0]) continue;
    if (std::any_of(words.begin(), std::find(words.begin(), words.end(), "--"), asks_for_help)) {
      print_help(command, console.out);
      return kSuccess;
    }
    const Flags flags{std::span(words).subspan(1), command.flags};
    const DeviceGuard device(flags.has("device") ? load_device(*flags.one("device"))
                                                 : default_device());
    return command.run(flags, console);
  }
  const std::string nearest = suggestion(words[0], names);
  refuse("unknown command ", words[0], nearest.empty() ? "; --help lists the commands" : nearest);
}

}  // namespace

int run(const std::vector<std::string>& words, const Console& console) {
  try {
    const ExitStatus status = dispatch(words, console);
    if (!console.out.flush()) refuse("cannot write to standard output");
    return status;
  } catch (const Error& error) {
    console.err << "twingrad: " << error.what() << "\n";
    return error.code() == ErrorCode::kTwinsDisagree ? kCheckFailed : kBadInput;
  } catch (const std::bad_alloc&) {
    console.err << "twingrad: out of memory\n";
  } catch (const std::exception& error) {
    console.err << "twingrad: " << error.what() << "\n";
  }
  return kBadInput;
}

int order_of(const Flags& flags) {
  return static_cast<int>(flags.integer("order", CheckOptions().order, 1, kHighestCheckOrder));
}

std::uint64_t seed_of(const Flags& flags) {
  return flags.integer("seed", 0, 0, std::numeric_limits<std::int64_t>::max());
}

ExitStatus status_of(Verdict verdict) {
  if (verdict == Verdict::kInconclusive) return kInconclusive;
  return verdict == Verdict::kPass ? kSuccess : kCheckFailed;
}

}  // namespace twingrad::cli
