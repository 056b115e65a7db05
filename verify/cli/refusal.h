#pragma once

#include <string>
#include <vector>

#include "twingrad/core/fail.h"

namespace twingrad::cli {

using detail::text;

enum ExitStatus { kSuccess = 0, kCheckFailed = 1, kBadInput = 2, kInconclusive = 3 };

/// Bad usage or input that the command finds itself, rather than the library.
template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  throw Error(ErrorCode::kInvalidArgument, text(parts...));
}

/// "; did you mean X?" for the candidate nearest to `name`, or nothing if none is near.
std::string suggestion(const std::string& name, const std::vector<std::string>& candidates);

}  // namespace twingrad::cli
