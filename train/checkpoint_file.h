// A training run in one .safetensors file, from which it continues bit for bit:
//
//   const CheckpointParts parts{{"model", net}, {"optimizer", adam}, {"schedule", schedule}};
//   save_checkpoint(path, parts, {.step = step});
//   step = load_checkpoint(path, parts).step;
//
// docs/training.md describes the format.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "twingrad/train/state.h"

namespace twingrad {

inline constexpr int kCheckpointVersion = 2;

class CheckpointPart {
 public:
  /// The name is not empty, and has no dot.
  CheckpointPart(std::string name, Stateful& object);
  /// This can be saved, but not loaded.
  CheckpointPart(std::string name, const Stateful& object);
  CheckpointPart(std::string name, const Stateful&& temporary) = delete;

  const std::string& name() const { return name_; }
  const Stateful& object() const { return *object_; }
  /// Lists the object's state under that name.
  void exchange(StateExchange& state) const;

 private:
  std::string name_;
  Stateful* object_;
  bool is_const_;
};
using CheckpointParts = std::vector<CheckpointPart>;

/// The host's own state.
struct CheckpointInfo {
  std::int64_t step = 0;
  std::map<std::string, std::string> metadata{};
};

struct LoadCheckpointOptions {
  /// Whether `default_generator()` goes back to where it was. By default, if the load resumes.
  std::optional<bool> restore_random_state{};
  /// Whether the gradients, the freezing and the modes come back too. By default, if the load takes
  /// all the parts of the file.
  std::optional<bool> resume{};
};

/// Also saves the state of `default_generator()`, the parameters' gradients and freezing, and the
/// modules' modes. The file is replaced in one step, so a killed process or a full disk leaves the
/// last checkpoint whole.
void save_checkpoint(const std::string& path, const CheckpointParts& parts,
                     const CheckpointInfo& info = {});

/// The file may hold other parts too; with no parts, this only reads the info. If it throws,
/// nothing has changed.
CheckpointInfo load_checkpoint(const std::string& path, const CheckpointParts& parts,
                               const LoadCheckpointOptions& options = {});

}  // namespace twingrad
