#include "bench/rig.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "config/keys.hpp"

namespace fftd::fftctl::bench {
namespace {

std::filesystem::path program_folder() { return std::filesystem::path(this_program()).parent_path(); }

std::uint64_t choose_ring_bytes(unsigned wanted_mib) {
  const auto cache_bytes = static_cast<std::uint64_t>(std::max(sysconf(_SC_LEVEL3_CACHE_SIZE), 0L));
  const std::uint64_t least =
      wanted_mib > 0 ? std::uint64_t{wanted_mib} << 20U : std::max(cache_bytes * 5 / 4, 2 * kRingUnit);
  return (least + kRingUnit - 1) / kRingUnit * kRingUnit;
}

std::string daemon_config(const DaemonSetup& setup, const std::string& socket) {
  std::string yaml =
      "listen:\n"
      "  ingest: tcp://127.0.0.1:0\n"
      "  publish: tcp://127.0.0.1:0\n"
      "  monitor: 127.0.0.1:0\n";
  if (!setup.defaults) {
    yaml += fmt::format(
        "  shared_memory: {}\n"
        "limits: {{memory: 64GiB, gpu_memory: 16GiB, {}}}\n"
        "engine:\n"
        "  backend: {}\n"
        "  {}\n",
        socket, setup.limits, setup.cpu_backend ? "cpu" : "gpu", setup.engine);
  } else if (setup.cpu_backend) {
    yaml += "engine: {backend: cpu}\n";
  }
  if (setup.curve) yaml += "security: {key_file: fftd.key_secret, allowed_clients: any}\n";
  if (!setup.pipelines.empty()) yaml += "pipelines:\n" + setup.pipelines;
  if (setup.source.empty()) return yaml;
  return yaml + fmt::format(
                    "pipelines:\n"
                    "  peer:\n"
                    "    source: {{socket: pull, connect: '{}'}}\n"
                    "    sink: {{socket: push, bind: 'tcp://127.0.0.1:0'}}\n",
                    setup.source);
}

void wait_until_ready(Child& server) { server.read_after("ready"); }

Figures ask_for_figures(Child& program, const std::string& name) {
  program.write_line(name);
  std::istringstream line(program.read_after("figures:"));
  Figures figures;
  for (Figure figure; line >> figure.name >> figure.value;) figures.push_back(figure);
  return figures;
}

}  // namespace

Rig::Rig(BenchOptions options)
    : options_(std::move(options)), ring_bytes_(choose_ring_bytes(options_.ring_mib)) {}

void Rig::choose_backend() {
  if (options_.backend == "cpu") why_no_gpu_ = "--backend is cpu";
  try {
    daemon();
  } catch (const std::exception& error) {
    if (options_.backend != "auto") throw;
    const std::string message = error.what();
    constexpr std::string_view kReasonFollows = "no GPU to use: ";
    const std::size_t reason = message.find(kReasonFollows);
    if (reason == std::string::npos) throw;
    why_no_gpu_ = message.substr(reason + kReasonFollows.size());
  }
  const std::string summary = daemon().find_after(has_gpu() ? "back end: gpu (" : "back end: cpu (");
  device_ = summary.substr(0, std::min(summary.find("), because"), summary.find(") alone")));
}

Child& Rig::daemon(DaemonSetup setup) {
  gpu_floors_.reset();
  job_peer_.reset();
  setup.cpu_backend |= !has_gpu();
  if (daemon_ && setup == setup_ && daemon_->obituary().empty()) return *daemon_;
  daemon_.reset();
  setup_ = setup;
  const std::string config = folder_.path() + "/fftd.yaml";
  const std::string socket = folder_.path() + "/socket";
  std::filesystem::remove(socket);
  std::ofstream(config) << daemon_config(setup, socket);
  if (setup.curve) std::ofstream(folder_.path() + "/fftd.key_secret") << secret_certificate(make_key_pair());
  daemon_.emplace(std::vector<std::string>{program_folder() / "fftd", "--config", config}, setup.two_cores);
  daemon_->read_after("listening: monitor");
  wait_until_ready(*daemon_);
  return *daemon_;
}

Figures Rig::gpu_floor(const std::string& name) {
  if (!gpu_floors_) {
    gpu_floors_.emplace(std::vector<std::string>{floor_program(kGpuFloors), std::to_string(options_.seconds),
                                                 std::to_string(ring_bytes_)});
  }
  return ask_for_figures(*gpu_floors_, name);
}

Figures Rig::job_peer(const std::string& library, const std::string& job) {
  if (!job_peer_ || library != job_library_) {
    job_library_ = library;
    job_peer_.emplace(std::vector<std::string>{
        "sh", "-c",
        fmt::format("exec {} --jobs {} --seconds {}", options_.python, library, options_.seconds)});
  }
  return ask_for_figures(*job_peer_, job);
}

Child& Rig::start_server(const std::vector<std::string>& command, bool two_cores) {
  gpu_floors_.reset();
  server_.emplace(command, two_cores);
  server_->read_after("listening: ");
  wait_until_ready(*server_);
  return *server_;
}

Child& Rig::start_floor(std::vector<std::string> flags) {
  flags.insert(flags.begin(), {this_program(), "bench-floor"});
  return start_server(flags);
}

Child& Rig::start_router(unsigned clients, std::uint64_t reply_bytes) {
  return start_floor({"--clients", std::to_string(clients), "--reply-bytes", std::to_string(reply_bytes)});
}

const SamplePool& Rig::pool(const Workload& workload) {
  return pools_.try_emplace({workload.packed, workload.size}, workload, ring_bytes_).first->second;
}

std::string Rig::reset() {
  std::string obituaries;
  for (std::optional<Child>* child : {&daemon_, &gpu_floors_, &job_peer_, &server_}) {
    if (*child) obituaries += (*child)->obituary();
    child->reset();
  }
  return obituaries;
}

std::string floor_program(std::string_view name) {
  return program_folder().parent_path() / FFTD_MODULE_DIR / name;
}

std::string this_program() { return std::filesystem::canonical("/proc/self/exe"); }

Figures figures_of(const nlohmann::ordered_json& object) {
  Figures figures;
  for (const auto& member : object.items()) {
    if (member.value().is_number()) figures.push_back({member.key(), member.value().get<double>()});
  }
  return figures;
}

std::string endpoint_of(const Child& server, std::string_view role) {
  return server.find_after(fmt::format("listening: {} ", role));
}

}  // namespace fftd::fftctl::bench
