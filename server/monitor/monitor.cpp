#include "server/monitor/monitor.hpp"

#include <sodium.h>

#include <algorithm>

#include "server/monitor/page_files.hpp"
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
    {"/v1/history", "application/json", history_report},
    {"/v1/streams", "application/json", streams_report},
    {"/v1/timeline", "application/json", timeline_report},
    {"/v1/engine", "application/json", engine_report},
});

constexpr std::string_view kSpectrumPath = "/v1/spectrum";

const PageFile* find_page_file(std::string_view path) {
  constexpr std::string_view kFolder = "/page/";
  if (path == "/") path = "/page/index.html";
  if (!path.starts_with(kFolder)) return nullptr;
  const auto found = std::ranges::find(page_files(), path.substr(kFolder.size()), &PageFile::name);
  return found == page_files().end() ? nullptr : &*found;
}

std::string_view content_type_of(const PageFile& file) {
  if (file.name.ends_with(".html")) return "text/html; charset=utf-8";
  if (file.name.ends_with(".css")) return "text/css; charset=utf-8";
  return file.name.ends_with(".svg") ? "image/svg+xml" : "text/javascript; charset=utf-8";
}

void respond_with_text(const HttpRequest& request, unsigned status, std::string_view text) {
  request.respond(
      [status, body = std::string(text) + "\n"] { return HttpResponse{.status = status, .body = body}; });
}

bool bears_token(const HttpRequest& request, std::string_view token) {
  constexpr std::string_view kScheme = "bearer ";
  std::string_view given = request.authorization;
  if (lower_case(given.substr(0, kScheme.size())) != kScheme) return false;
  given.remove_prefix(std::min(given.find_first_not_of(' ', kScheme.size()), given.size()));
  // In constant time, so that the answer's delay tells nothing of how much was right.
  return given.size() == token.size() && sodium_memcmp(given.data(), token.data(), token.size()) == 0;
}

}  // namespace

Monitor::Monitor(const std::string& address, Lock lock, const std::atomic<Phase>& phase,
                 SnapshotSource source, SpectrumRoute::TapSource taps)
    : lock_(std::move(lock)),
      phase_(phase),
      source_(std::move(source)),
      spectra_(std::move(taps)),
      server_(address, [this](const HttpRequest& request) { route(request); }) {}

void Monitor::route(const HttpRequest& request) {
  const Phase phase = phase_;
  const auto* report = std::ranges::find(kReports, request.path, &Report::path);
  if (request.path == "/healthz") {
    respond_with_text(request, 200, "alive");
  } else if (request.path == "/readyz") {
    respond_with_text(request, phase == Phase::ready ? 200 : 503, name_of(phase));
  } else if (const PageFile* file = find_page_file(request.path)) {
    request.respond([file] { return HttpResponse{200, content_type_of(*file), std::string(file->content)}; });
  } else if (report == kReports.end() && request.path != kSpectrumPath) {
    respond_with_text(request, 404,
                      "no such route; there are / /healthz /readyz /metrics /v1/latency /v1/history "
                      "/v1/streams /v1/spectrum /v1/timeline /v1/engine");
  } else if (phase == Phase::starting) {
    respond_with_text(request, 503, name_of(phase));
  } else if (!lock_.token.empty() && !bears_token(request, lock_.token)) {
    lock_.on_refusal(request.path + (request.authorization.empty() ? " was asked for without the token"
                                                                   : " was asked for with a wrong token"));
    respond_with_text(request, 401, "expected `Authorization: Bearer TOKEN`, with the daemon's token");
  } else if (request.path == kSpectrumPath) {
    spectra_.serve(request);
  } else {
    source_([report, respond = request.respond](Snapshot snapshot) {
      respond([report, taken = std::make_shared<Snapshot>(std::move(snapshot))] {
        return HttpResponse{200, report->content_type, report->render(*taken)};
      });
    });
  }
}

}  // namespace fftd::server
