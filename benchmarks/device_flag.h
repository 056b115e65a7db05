#pragma once

#include <functional>

/// Returns the exit status of `body`, which runs on the device that `--device NAME` chooses. There
/// may be no other arguments.
int on_chosen_device(int argc, char** argv, const std::function<int()>& body);
