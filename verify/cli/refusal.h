// The command's exit statuses, and the names that it takes from the language.
#pragma once

#include "twingrad/program/script.h"

namespace twingrad::cli {

using detail::Argument;
using detail::text;
using detail::language::refuse;
using detail::language::Script;
using detail::language::suggestion;
using detail::language::Variables;

enum ExitStatus { kSuccess = 0, kCheckFailed = 1, kBadInput = 2, kInconclusive = 3 };

}  // namespace twingrad::cli
