// Measures the verifier's power: how it judges the cases of mutants.h. It fails if a right gradient
// fails, or if a spoiled one passes although its error exceeds the report's resolution.
#include <atomic>
#include <cstdio>
#include <map>
#include <mutex>
#include <thread>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "tests/mutation/mutants.h"
#include "twingrad/autograd/observe/observer.h"
#include "twingrad/twingrad.h"
#include "twingrad/verify/findings.h"

ABSL_FLAG(double, small, 1, "the share of the cases of 100 elements to run");
ABSL_FLAG(double, medium, 1, "the same for 10,000 elements");
ABSL_FLAG(double, large, 1, "the same for a million");
ABSL_FLAG(std::uint64_t, seed, 0, "chooses the cases and their values");
ABSL_FLAG(std::string, op, "", "run only this op");
ABSL_FLAG(bool, verbose, false, "print a line for each case");

namespace twingrad::mutation {
namespace {

struct Outcome {
  Verdict verdict;
  std::optional<Resolution> resolution;
  std::string report;
  /// That of the gradients that were judged.
  Tensor cotangent;
};

Outcome by_claim(const Subject& subject, Spoiler spoiler, std::uint64_t seed) {
  const auto f = [&](const Tensor& x) { return subject.value(x); };
  const Tensor claim = subject.gradient(subject.input, subject.cotangent, spoiler);
  const VjpReport report = check_vjp(f, subject.input, subject.cotangent, claim, {.seed = seed});
  return {report.verdict, report.resolution, to_string(report), subject.cotangent};
}

// The hardest kind of op: it takes one dtype, has no composite, and shows nothing of its insides.
Outcome by_differences(const Subject& subject, Spoiler spoiler, std::uint64_t seed) {
  Tensor first_cotangent;
  const auto kernel = [&](const Tensor& x) {
    if (x.dtype() != subject.input.dtype()) throw std::invalid_argument("another dtype");
    const Tensor y = subject.value(x);
    return cast(y, x.dtype());
  };
  const auto backward = [&](CustomCall& call) {
    const detail::Observer::Pause unseen;
    const Tensor g = cast(call.grad().detach(), subject.cotangent.dtype());
    if (!first_cotangent.defined()) first_cotangent = g;
    return subject.gradient(call.input(0), g, spoiler);
  };
  const CustomOp op = custom_op("mutant", {.kernel = kernel, .backward = backward});
  const CheckReport report = gradcheck(op, subject.input, {.order = 1, .seed = seed});
  return {report.verdict, report.resolution, to_string(report), first_cotangent};
}

bool exceeds_resolution(const Subject& subject, Spoiler spoiler, const Outcome& outcome) {
  const auto gradient = [&](const Tensor& x, const Tensor& g, Spoiler how) {
    return cast(subject.gradient(x, g, how), kFloat64);
  };
  const Tensor right = gradient(subject.input, outcome.cotangent, Spoiler::kNone);
  const Tensor error = abs(gradient(subject.input, outcome.cotangent, spoiler) - right);
  const Tensor typical = sqrt(mean(square(right)));
  if (!outcome.resolution) {
    // The report says that the gradient is 0, which float64 confirms or refutes.
    const Tensor exact =
        gradient(cast(subject.input, kFloat64), cast(outcome.cotangent, kFloat64), Spoiler::kNone);
    return amax(abs(exact)).item<double>() > 1e-12 && amax(error).item<double>() > 0;
  }
  const double factor = spoiler == Spoiler::kSign    ? 2
                        : spoiler == Spoiler::kScale ? kWrongScale - 1
                                                     : 0;
  return factor > outcome.resolution->whole ||
         amax(error / maximum(abs(right), typical)).item<double>() > outcome.resolution->element;
}

class Tally {
 public:
  void add(const char* check, const Setting& setting, const Subject& subject, Spoiler spoiler,
           const Outcome& outcome) {
    const bool is_right = spoiler == Spoiler::kNone;
    const bool is_fault = is_right ? outcome.verdict == Verdict::kFail
                                   : outcome.verdict == Verdict::kPass &&
                                         exceeds_resolution(subject, spoiler, outcome);
    const std::lock_guard lock(mutex_);
    Counts& counts = rows_[{check, setting.dtype}];
    ++(is_right ? counts.right : counts.spoiled)[static_cast<int>(outcome.verdict)];
    counts.beyond += is_fault && !is_right ? 1 : 0;
    faults += is_fault ? 1 : 0;
    if (!is_fault && !absl::GetFlag(FLAGS_verbose)) return;
    const std::string line =
        detail::text(is_fault ? "FAULT " : "", check, " ", setting.op->name, " ", setting.dtype,
                     " ", setting.size, " ", subject.input.shape(), " ",
                     kSpoilerNames[static_cast<int>(spoiler)], ": ", outcome.verdict, "\n",
                     is_fault || !absl::GetFlag(FLAGS_op).empty() ? outcome.report : "");
    std::fputs(line.c_str(), stdout);
    std::fflush(stdout);
  }

  void print() const {
    std::printf("%-20s %29s   %s\n", "", "right: pass inconclusive fail",
                "spoiled: fail inconclusive pass beyond resolution");
    for (const auto& [key, counts] : rows_) {
      const auto [right_pass, right_fail, right_open] = counts.right;
      const auto [missed, caught, open] = counts.spoiled;
      std::printf("%-10s %-9s %11d %12d %4d   %13d %12d %4d %17d\n", key.first.c_str(),
                  to_string(key.second).c_str(), right_pass, right_open, right_fail, caught, open,
                  missed, counts.beyond);
    }
  }

  bool is_empty() const { return rows_.empty(); }

  int faults = 0;

 private:
  /// By verdict.
  struct Counts {
    std::array<int, 3> right{};
    std::array<int, 3> spoiled{};
    int beyond = 0;
  };

  std::mutex mutex_;
  std::map<std::pair<std::string, DType>, Counts> rows_;
};

void run(const Setting& setting, std::uint64_t seed, Tally& tally) {
  if (const std::string only = absl::GetFlag(FLAGS_op); !only.empty() && only != setting.op->name)
    return;
  const std::optional<Subject> subject = Subject::of(setting, seed);
  if (!subject) return;
  for (const Spoiler spoiler : setting.spoilers) {
    if (spoiler != Spoiler::kNone && !subject->is_changed_by(spoiler)) continue;
    tally.add("check_vjp", setting, *subject, spoiler, by_claim(*subject, spoiler, seed));
    tally.add("gradcheck", setting, *subject, spoiler, by_differences(*subject, spoiler, seed));
  }
}

int run_all() {
  const std::uint64_t seed = absl::GetFlag(FLAGS_seed);
  const std::vector<Setting> settings = choose_settings(
      {absl::GetFlag(FLAGS_small), absl::GetFlag(FLAGS_medium), absl::GetFlag(FLAGS_large)}, seed);
  Tally tally;
  std::atomic<std::size_t> next = 0;
  std::vector<std::thread> workers(num_threads());
  for (std::thread& worker : workers) {
    worker = std::thread([&] {
      const ThreadsGuard alone(1);
      for (std::size_t k = next++; k < settings.size(); k = next++) run(settings[k], seed, tally);
    });
  }
  for (std::thread& worker : workers) worker.join();
  tally.print();
  return tally.faults > 0 || tally.is_empty() ? 1 : 0;
}

}  // namespace
}  // namespace twingrad::mutation

int main(int argc, char** argv) {
  absl::ParseCommandLine(argc, argv);
  return twingrad::mutation::run_all();
}
