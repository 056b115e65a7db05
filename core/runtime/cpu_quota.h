#pragma once

#include <cstdint>
#include <filesystem>

namespace twingrad::detail {

/// The CPUs' worth of time that Linux's control groups leave this process, rounded up, or `most` if
/// that is less. `root` is the folder that holds proc/ and sys/.
std::int64_t cpu_quota(std::int64_t most, const std::filesystem::path& root = "/");

}  // namespace twingrad::detail
