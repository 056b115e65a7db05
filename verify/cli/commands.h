// The `twingrad` command. Each subcommand is a row with its flags and its function.
#pragma once

#include <iosfwd>
#include <string>
#include <vector>

#include "twingrad/verify/cli/flags.h"
#include "twingrad/verify/cli/refusal.h"
#include "twingrad/verify/report.h"

namespace twingrad::cli {

struct Console {
  std::ostream& out;
  std::ostream& err;
  /// Whether `err` is a terminal, on which a progress line can be redrawn.
  bool interactive = false;
};

struct Command {
  const char* name;
  const char* operands;
  const char* summary;
  std::vector<Flag> flags;
  ExitStatus (*run)(const Flags&, const Console&);
};

Command check_command();
Command eval_command();
Command explain_command();
Command ops_command();
Command verify_command();

/// `words` is the command line after the program's name. Returns the exit status, and never throws.
int run(const std::vector<std::string>& words, const Console& console);

inline constexpr Flag kInFlag{
    "in", "SPEC", "x=A.npy, x=B.safetensors:KEY, B.npz, s=C.mtx, x=[3,0,5] or i=int64:[0,2]", true};
inline constexpr Flag kBackwardFlag{"backward", "PATH", "kernel (the default), composite or both"};
inline constexpr Flag kOrderFlag{"order", "N", "the highest derivative to check (default 2)"};
inline constexpr Flag kSeedFlag{"seed", "S", "seeds everything random (default 0)"};
inline constexpr Flag kDeviceFlag{"device", "D", "cpu (the default), cuda or cuda:N"};
inline constexpr Flag kJsonFlag{"json", nullptr, "print JSON, for scripts"};

int order_of(const Flags& flags);
std::uint64_t seed_of(const Flags& flags);
ExitStatus status_of(Verdict verdict);

}  // namespace twingrad::cli
