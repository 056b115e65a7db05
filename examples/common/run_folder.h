#pragma once

#include <twingrad/twingrad.h>

#include <chrono>
#include <filesystem>
#include <fstream>
#include <map>
#include <string>
#include <vector>

namespace examples {

namespace tg = twingrad;

struct RunOptions {
  std::filesystem::path folder;
  bool resume = false;
  std::int64_t total_steps = 0;
  /// Flags that a resumed run must repeat, by name.
  std::map<std::string, std::string> settings{};
  /// Of the log, after step, loss and lr.
  std::vector<std::string> columns{};
  /// Of several processes, only one writes and prints.
  bool writes = true;
};

/// A training run's checkpoint, its CSV log and its progress line.
class RunFolder {
 public:
  /// To resume, reads the checkpoint's step and drops the log's rows after it.
  explicit RunFolder(RunOptions options);

  /// Where this process starts.
  std::int64_t first_step() const { return first_step_; }
  /// Does nothing unless resuming.
  void restore(const tg::CheckpointParts& parts) const;
  void save(const tg::CheckpointParts& parts, std::int64_t step);

  /// After `step` steps in all.
  void record(std::int64_t step, double loss, double lr, const std::vector<double>& others = {});
  /// Makes way for other output.
  void end_line();

 private:
  using Clock = std::chrono::steady_clock;

  std::filesystem::path checkpoint() const { return options_.folder / "checkpoint.safetensors"; }
  void open_log();

  RunOptions options_;
  std::int64_t first_step_ = 0;
  std::ofstream log_;
  Clock::time_point started_ = Clock::now();
  Clock::time_point shown_ = started_;
  bool line_is_open_ = false;
};

}  // namespace examples
