#include "server/monitor/monitor.hpp"

#include <algorithm>

#include "server/monitor/reports.hpp"

namespace fftd::server {
namespace {

struct Report {
  std::string_view path;
  std::string_view content_type;
  std::string (*render)(const Snapshot&);
};

constexpr auto kReports = std::to_array<Report>({
    {"/metrics", "text/plain; version=0.0.4; charset=utf-8", metrics_report},
    {"/v1/latency", "application/json", latency_report},
    {"/v1/streams", "application/json", streams_report},
    {"/v1/timeline", "application/json", timeline_report},
    {"/v1/engine", "application/json", engine_report},
});

void respond_with_text(const HttpRequest& request, unsigned status, std::string_view text) {
  request.respond(
      [status, body = std::string(text) + "\n"] { return HttpResponse{.status = status, .body = body}; });
}

}  // namespace

Monitor::Monitor(const std::string& address, const std::atomic<Phase>& phase, SnapshotSource source)
    : phase_(phase),
      source_(std::move(source)),
      server_(address, [this](const HttpRequest& request) { route(request); }) {}

void Monitor::route(const HttpRequest& request) const {
  const Phase phase = phase_;
  const auto* report = std::ranges::find(kReports, request.path, &Report::path);
  if (request.path == "/healthz") {
    respond_with_text(request, 200, "alive");
  } else if (request.path == "/readyz") {
    respond_with_text(request, phase == Phase::ready ? 200 : 503, name_of(phase));
  } else if (report == kReports.end()) {
    respond_with_text(
        request, 404,
        "no such route; there are /healthz /readyz /metrics /v1/latency /v1/streams /v1/timeline /v1/engine");
  } else if (phase == Phase::starting) {
    respond_with_text(request, 503, name_of(phase));
  } else {
    source_([report, respond = request.respond](Snapshot snapshot) {
      respond([report, taken = std::make_shared<Snapshot>(std::move(snapshot))] {
        return HttpResponse{200, report->content_type, report->render(*taken)};
      });
    });
  }
}

}  // namespace fftd::server
