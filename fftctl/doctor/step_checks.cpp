#include "fftctl/doctor/step_checks.hpp"

#include <fmt/core.h>

#include "console/units.hpp"
#include "fftctl/doctor/crash_notice.hpp"
#include "fftctl/doctor/step_trial.hpp"
#include "fftd/step.h"
#include "stages/catalogue.hpp"

namespace fftd::fftctl {
namespace {

using Report = std::function<void(Check)>;

bool is_finite(std::complex<double> value) {
  return std::isfinite(value.real()) && std::isfinite(value.imag());
}

/// Counts the values that differ by more than rounding does.
std::uint64_t count_differences(const TrialRun::Values& one, const TrialRun::Values& other,
                                Precision precision) {
  if (one.size() != other.size()) return std::max(one.size(), other.size());
  double energy = 0;
  for (const std::complex<double> value : one) energy += is_finite(value) ? std::norm(value) : 0;
  const double usual = energy / static_cast<double>(one.size());
  const double tolerance = precision == Precision::float32 ? 1e-4 : 1e-10;
  std::uint64_t differences = 0;
  for (std::size_t at = 0; at < one.size(); ++at) {
    if (!is_finite(one[at]) && !is_finite(other[at])) continue;
    const double scale = std::max(usual, is_finite(one[at]) ? std::norm(one[at]) : 0);
    if (!(std::norm(one[at] - other[at]) <= tolerance * tolerance * scale)) ++differences;
  }
  return differences;
}

bool offers(const StepConfig& step, const std::string& backend) {
  return (backend == "gpu" ? step.definition->run_on_gpu : step.definition->run_on_cpu) != nullptr;
}

class TrialChecks {
 public:
  TrialChecks(const StepTrial& trial, const Report& report) : trial_(trial), report_(report) {}

  void run(const std::vector<std::string>& backends, std::uint32_t device) {
    const StepConfigs& steps = trial_.given.steps.at("");
    bool has_run = false;
    for (const std::string& backend : backends) {
      if (!std::ranges::all_of(steps, [&](const StepConfig& step) { return offers(step, backend); }))
        continue;
      has_run = true;
      try {
        run_on(backend, device);
      } catch (const std::exception& error) {
        report_({"step on " + backend, Verdict::failed, error.what(), "Mend the step, or its parameters."});
      }
    }
    if (!has_run) {
      add("step back ends", Verdict::failed, "no back end of this host can run it",
          "Build it for one that is here, or check it on another host.");
    } else if (results_.size() == 2) {
      compare("step back ends", results_.at("cpu"), results_.at("gpu"), "between the GPU and the CPU",
              "See that both do the same, and that all work is enqueued on the call's cuda_stream.");
    } else {
      add("step back ends", Verdict::absent, "it has not run on both here, so they were not compared");
    }
  }

 private:
  void add(std::string name, Verdict verdict, const std::string& detail, std::string remedy = {}) {
    report_({std::move(name), verdict, trial_.names + ": " + detail, std::move(remedy)});
  }

  void run_on(const std::string& backend, std::uint32_t device) {
    const CrashNotice notice(fmt::format(
        "fftctl: the trial of step {} crashed on the {}, as a daemon would; run this under a debugger\n",
        trial_.names, backend == "gpu" ? "GPU" : "CPU"));
    TrialRun run(trial_,
                 {.backend = parse_enum<BackendChoice>(backend), .device = device, .gpu_alone = true});
    precision_ = run.settings().products.front().values.choice<Precision>("precision");
    TrialRun::Values whole = run.whole();
    if (const auto finite = static_cast<std::size_t>(std::ranges::count_if(whole, is_finite));
        finite < whole.size()) {
      add("step on " + backend, Verdict::failed,
          fmt::format("{} of {} from noise are not finite", with_commas(whole.size() - finite),
                      counted(whole.size(), "value")),
          "Unless it means to give NaN, see that every call writes all of its output.");
    }
    compare("step on " + backend, whole, run.in_pieces(), "when blocks are cut elsewhere",
            "Keep what a call needs from the one before in the call's state, and nowhere else.");
    results_[backend] = std::move(whole);
    for (const auto& [name, seconds] : run.seconds_per_sample()) {
      std::string detail = fmt::format("{}: {} on {}", name, engineering(1 / seconds, "S/s", 3),
                                       backend == "gpu" ? "the card" : "one core");
      if (run.settings().rate_given)
        detail += fmt::format("; the sample rate would keep it {:.3g}% busy",
                              100 * seconds * run.settings().input.sample_rate);
      report_({"step time", Verdict::ok, detail});
    }
  }

  void compare(const std::string& name, const TrialRun::Values& one, const TrialRun::Values& other,
               std::string_view where, const std::string& remedy) {
    // Rounding can tip a value over a step's threshold.
    constexpr std::uint64_t kValuesForEachTipped = 100'000;
    const std::uint64_t differences = count_differences(one, other, precision_);
    const bool agree = differences <= std::min<std::uint64_t>(one.size() / kValuesForEachTipped + 1, 16);
    add(name, agree ? Verdict::ok : Verdict::failed,
        fmt::format("{} of {} differ {}", differences == 0 ? "none" : with_commas(differences),
                    counted(one.size(), "value"), where),
        agree ? "" : remedy);
  }

  const StepTrial& trial_;
  const Report& report_;
  Precision precision_ = Precision::float32;
  /// By back end.
  std::map<std::string, TrialRun::Values> results_;
};

/// Returns whether the pipeline has any steps.
bool check_pipeline(const GivenSettings& given, const std::vector<std::string>& backends,
                    std::uint32_t device, const Report& report) {
  const std::vector<StepTrial> trials = trials_for(given);
  for (const auto& [product, steps] : given.steps) {
    for (const StepConfig& step : steps) {
      const char* where = !offers(step, "gpu")   ? "the CPU"
                          : !offers(step, "cpu") ? "the GPU"
                                                 : "the CPU and the GPU";
      report(
          {"step loads", Verdict::ok, fmt::format("{}: at {}, for {}", step.name, name_of(step.at), where)});
    }
  }
  for (const StepTrial& trial : trials) TrialChecks(trial, report).run(backends, device);
  return !trials.empty();
}

}  // namespace

void check_steps(const DoctorOptions& options, const std::vector<std::string>& backends,
                 const Report& report) {
  try {
    bool has_steps = false;
    for (const std::string& name :
         options.pipeline.empty() ? pipelines_in(options.config) : std::vector{options.pipeline}) {
      const auto report_with_name = [&](Check check) {
        if (!name.empty()) check.detail.insert(0, name + ": ");
        report(std::move(check));
      };
      has_steps |= check_pipeline(load_pipeline(stages::catalogue(), options.config, name), backends,
                                  options.device, report_with_name);
    }
    if (!has_steps) report({"step loads", Verdict::absent, "no pipeline has steps"});
  } catch (const std::exception& error) {
    report({"step loads", Verdict::failed, error.what(), "Mend that, and run this check again."});
  }
}

}  // namespace fftd::fftctl
