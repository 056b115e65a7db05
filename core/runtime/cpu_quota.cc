#include "twingrad/core/runtime/cpu_quota.h"

#include <algorithm>
#include <fstream>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"
#include "twingrad/core/shape_rules.h"

namespace twingrad::detail {
namespace {

// Version 2 has "QUOTA PERIOD" in one file, and version 1 a file for each. No limit is "max" or -1.
std::int64_t quota_in(const std::filesystem::path& group, std::int64_t most) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? std::min(ceil_div(quota, period), most) : most;
}

}  // namespace

// Each line is "ID:CONTROLLERS:PATH", with no controllers in version 2. The limit of every group on
// the path holds. A container may see its own group at the top, and nothing of the path.
std::int64_t cpu_quota(std::int64_t most, const std::filesystem::path& root) {
  std::ifstream lines(root / "proc/self/cgroup");
  for (std::string line; std::getline(lines, line);) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    const std::set<std::string> controllers = absl::StrSplit(fields[1], ',');
    if (!fields[1].empty() && !controllers.contains("cpu")) continue;
    std::filesystem::path group = root / "sys/fs/cgroup" / (fields[1].empty() ? "" : "cpu");
    most = quota_in(group, most);
    for (const auto& name : std::filesystem::path(fields[2]).relative_path())
      most = quota_in(group /= name, most);
  }
  return most;
}

}  // namespace twingrad::detail
