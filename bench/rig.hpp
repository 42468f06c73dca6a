#pragma once

#include <map>
#include <optional>

#include "bench/bench.hpp"
#include "bench/child.hpp"
#include "bench/load.hpp"
#include "console/temporary_folder.hpp"

namespace fftd::fftctl::bench {

/// How a case's daemon differs from the usual one.
struct DaemonSetup {
  /// More keys of `engine`, in YAML.
  std::string engine;
  bool cpu_backend = false;
  bool two_cores = false;
  /// If given, a `cf32` pipeline reads from this endpoint and writes to a sink.
  std::string source;
  /// Its ZeroMQ sockets speak CURVE.
  bool curve = false;
  /// It has the default limits, back end and `listen.shared_memory`, as a user's would.
  bool defaults = false;
  /// The entries of `pipelines`, in YAML. They do not go with `source`.
  std::string pipelines;
  /// More keys of `limits`, in YAML.
  std::string limits;

  bool operator==(const DaemonSetup&) const = default;
};

/// The processes and the memory that cases share. Starting either takes longer than most cases do.
class Rig {
 public:
  explicit Rig(BenchOptions options);

  /// Starts a daemon, to learn whether there is a GPU. Throws if the back end that was asked for is missing.
  void choose_backend();

  [[nodiscard]] const BenchOptions& options() const { return options_; }
  [[nodiscard]] Seconds duration() const { return Seconds(options_.seconds); }
  [[nodiscard]] std::uint64_t ring_bytes() const { return ring_bytes_; }
  [[nodiscard]] bool has_gpu() const { return why_no_gpu_.empty(); }
  [[nodiscard]] const std::string& why_no_gpu() const { return why_no_gpu_; }
  /// The card's name, or FFTW's version.
  [[nodiscard]] const std::string& device() const { return device_; }

  /// A ready daemon. It replaces the one before, unless that has the same set-up.
  Child& daemon(DaemonSetup setup = {});
  /// Asks the CUDA program for one floor.
  Figures gpu_floor(const std::string& name);
  /// Asks bench/peers/jobs.py for one job's figures with `library`, which is "cupy" or "scipy".
  Figures job_peer(const std::string& library, const std::string& job);
  /// Starts a floor or a peer, in place of the one before, and waits until it is ready.
  Child& start_server(const std::vector<std::string>& command, bool two_cores = false);
  Child& start_floor(std::vector<std::string> flags);
  Child& start_router(unsigned clients, std::uint64_t reply_bytes);
  /// Ends the floor or the peer.
  void stop_server() { server_.reset(); }

  const SamplePool& pool(const Workload& workload);

  /// Ends every process, so that the next case starts afresh. Returns what is known of any that had died.
  std::string reset();

 private:
  BenchOptions options_;
  std::uint64_t ring_bytes_;
  std::string why_no_gpu_;
  std::string device_;
  TemporaryFolder folder_;
  DaemonSetup setup_;
  std::optional<Child> daemon_;
  std::optional<Child> gpu_floors_;
  std::string job_library_;
  std::optional<Child> job_peer_;
  std::optional<Child> server_;
  std::map<std::pair<bool, std::uint32_t>, SamplePool> pools_;
};

constexpr std::string_view kGpuFloors = "fftd-gpu-floors";
constexpr std::string_view kFftwFloor = "fftd-fftw-floor";

/// The path of one of those programs, which is missing where its back end is not installed.
std::string floor_program(std::string_view name);
std::string this_program();

/// The members of a JSON object that are numbers.
Figures figures_of(const nlohmann::ordered_json& object);

/// The address that a daemon, a floor or a peer says it has for `role`.
std::string endpoint_of(const Child& server, std::string_view role);

}  // namespace fftd::fftctl::bench
