#include "command_line.h"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <span>
#include <stdexcept>

#include "absl/flags/parse.h"
#include "absl/flags/usage.h"
#include "absl/flags/usage_config.h"
#include "absl/strings/match.h"
#include "twingrad/kernels/cuda/load.h"

ABSL_FLAG(std::string, device, "cpu", "cpu, cuda or cuda:N");

bool twingrad::AbslParseFlag(absl::string_view text, Backward* path, std::string* error) {
  const std::optional<Backward> named = backward_named(std::string(text));
  if (named) *path = *named;
  if (!named) *error = "it must be kernel, composite or both";
  return named.has_value();
}

namespace examples {

bool AbslParseFlag(absl::string_view text, Count* count, std::string* error) {
  if (absl::ParseFlag(text, &count->value, error) && count->value >= 0) return true;
  *error = "it must be a whole number, 0 or more";
  return false;
}

int run_example(int argc, char** argv, const char* summary, const std::function<void()>& body,
                absl::Flag<std::string>* positional) {
  // A flag's name may have hyphens, like those of the `twingrad` command.
  for (char* const word : std::span(argv, argc)) {
    if (absl::StartsWith(word, "--"))
      std::replace(word + 2, word + std::strcspn(word, "="), '-', '_');
  }
  absl::SetProgramUsageMessage(summary);
  absl::FlagsUsageConfig usage;
  usage.contains_help_flags = [](absl::string_view file) {
    return !absl::StrContains(file, "absl/flags/");
  };
  absl::SetFlagsUsageConfig(usage);
  const std::vector<char*> words = absl::ParseCommandLine(argc, argv);
  try {
    const std::size_t most = positional != nullptr ? 2 : 1;
    if (words.size() > most) throw std::invalid_argument(std::string("unexpected ") + words[most]);
    if (words.size() > 1) absl::SetFlag(positional, words[1]);
    const twingrad::DeviceGuard on_device(twingrad::load_device(absl::GetFlag(FLAGS_device)));
    body();
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s: %s\n", argv[0], error.what());
    return 2;
  }
}

}  // namespace examples
