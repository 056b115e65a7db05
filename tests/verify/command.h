#pragma once

#include <sstream>

#include "tests/support/folder.h"
#include "tests/support/support.h"
#include "twingrad/verify/cli/commands.h"

namespace twingrad {

struct Outcome {
  int status;
  std::string out;
  std::string err;
};

inline Outcome command(const std::vector<std::string>& words) {
  std::ostringstream out;
  std::ostringstream err;
  const int status = cli::run(words, {out, err});
  return {status, out.str(), err.str()};
}

/// Exit status 2, nothing on standard output, and `cause` on standard error.
inline testing::AssertionResult is_refused(const std::vector<std::string>& words,
                                           const std::string& cause) {
  const Outcome outcome = command(words);
  if (outcome.status == 2 && outcome.out.empty() && outcome.err.find(cause) != std::string::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "status " << outcome.status << ": " << outcome.err;
}

}  // namespace twingrad
