#include "run_folder.h"

#include <unistd.h>

#include <cstdio>
#include <stdexcept>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

namespace examples {

RunFolder::RunFolder(RunOptions options) : options_(std::move(options)) {
  if (options_.resume) {
    tg::CheckpointInfo info = tg::load_checkpoint(checkpoint(), {});
    for (const auto& [flag, value] : options_.settings) {
      if (info.metadata[flag] == value) continue;
      throw std::invalid_argument(absl::StrCat("the run in ", options_.folder.string(), " has --",
                                               flag, " '", info.metadata[flag], "', not '", value,
                                               "'"));
    }
    first_step_ = info.step;
  }
  if (!options_.writes) return;
  // A forgotten --resume should not cost the last run.
  if (!options_.resume && std::filesystem::exists(checkpoint())) {
    std::filesystem::create_directories(options_.folder / "previous");
    for (const std::filesystem::path& file : {checkpoint(), options_.folder / "log.csv"}) {
      if (exists(file)) rename(file, options_.folder / "previous" / file.filename());
    }
  }
  open_log();
}

// A killed run may have logged steps after its last checkpoint, and half a row.
void RunFolder::open_log() {
  const std::filesystem::path path = options_.folder / "log.csv";
  std::filesystem::create_directories(options_.folder);
  std::uintmax_t kept = 0;
  std::ifstream old(path, std::ios::binary);
  for (std::string row; options_.resume && std::getline(old, row) && !old.eof();) {
    std::int64_t step = 0;
    if (absl::SimpleAtoi(row.substr(0, row.find(',')), &step) && step > first_step_) break;
    kept += row.size() + 1;
  }
  if (old.is_open()) std::filesystem::resize_file(path, kept);
  log_.open(path, std::ios::app);
  if (!log_) throw std::runtime_error("cannot write " + path.string());
  log_.precision(9);
  if (kept > 0) return;
  log_ << "step,loss,lr";
  for (const std::string& column : options_.columns) log_ << "," << column;
  log_ << "\n";
}

void RunFolder::restore(const tg::CheckpointParts& parts) const {
  if (options_.resume) tg::load_checkpoint(checkpoint(), parts);
}

void RunFolder::save(const tg::CheckpointParts& parts, std::int64_t step) {
  if (!options_.writes) return;
  if (!log_.flush())
    throw std::runtime_error("cannot write the log in " + options_.folder.string());
  tg::save_checkpoint(checkpoint(), parts, {step, options_.settings});
}

// A terminal gets one line that changes, and a file a line now and then.
void RunFolder::record(std::int64_t step, double loss, double lr,
                       const std::vector<double>& others) {
  if (!options_.writes) return;
  log_ << step << "," << loss << "," << lr;
  for (const double value : others) log_ << "," << value;
  log_ << "\n";

  const bool terminal = isatty(STDOUT_FILENO) != 0;
  const auto seconds_since = [](Clock::time_point then) {
    return std::chrono::duration<double>(Clock::now() - then).count();
  };
  if (step < options_.total_steps && seconds_since(shown_) < (terminal ? 0.1 : 10)) return;
  shown_ = Clock::now();
  const double rate = static_cast<double>(step - first_step_) / seconds_since(started_);
  const auto left = static_cast<long long>(
      rate > 0 ? static_cast<double>(options_.total_steps - step) / rate : 0);
  std::printf("%sstep %lld/%lld  loss %.3e  lr %.2g  %.1f steps/s  %lld:%02lld left%s",
              terminal ? "\r" : "", static_cast<long long>(step),
              static_cast<long long>(options_.total_steps), loss, lr, rate, left / 60, left % 60,
              terminal ? "\033[K" : "\n");
  std::fflush(stdout);
  line_is_open_ = terminal;
}

void RunFolder::end_line() {
  if (std::exchange(line_is_open_, false)) std::printf("\n");
}

}  // namespace examples
