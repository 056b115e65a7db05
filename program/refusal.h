// How the language, and the command that uses it, turn down bad input.
#pragma once

#include <string>
#include <vector>

#include "twingrad/core/fail.h"

namespace twingrad::detail::language {

/// Unlike `fail`, this puts no call's name before the message.
template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  throw Error(ErrorCode::kInvalidArgument, text(parts...));
}

/// "; did you mean X?" for the candidate nearest to `name`, or nothing if none is near.
std::string suggestion(const std::string& name, const std::vector<std::string>& candidates);

}  // namespace twingrad::detail::language
