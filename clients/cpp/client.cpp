#include "fftd/client.hpp"

#include <fmt/format.h>

#include <cmath>
#include <random>

#include "clients/cpp/card_rings.hpp"
#include "clients/cpp/shm_link.hpp"
#include "clients/cpp/zmq_link.hpp"
#include "config/scalars.hpp"

namespace fftd {
namespace {

[[gnu::hot]] void require_finite(const Labels& labels) {
  if (!std::isfinite(labels.center_frequency.value_or(0)) || !std::isfinite(labels.sample_rate.value_or(1))) {
    throw Error(ErrorCode::bad_message, "center_frequency and sample_rate must be finite");
  }
}

bool asks_for_card(const StreamRequest& request) {
  const auto results = request.settings.find("results");
  return results != request.settings.end() && lower_case(results->second) == "card";
}

Array array_of(const std::vector<double>& values) { return Array(values); }

Array array_of(const std::vector<std::complex<double>>& values) {
  std::vector<double> real;
  std::vector<double> imaginary;
  for (const std::complex<double>& value : values) {
    real.push_back(value.real());
    imaginary.push_back(value.imag());
  }
  return Array(std::move(real), std::move(imaginary));
}

GivenValues given_values(const SettingValues& texts, const SettingArrays& arrays,
                         const std::string& product) {
  GivenValues given(texts.begin(), texts.end());
  for (const auto& [name, array] : arrays) {
    try {
      given[name] = std::visit([](const auto& values) { return array_of(values); }, array);
    } catch (const Expected& expected) {
      throw Error(ErrorCode::bad_settings, about_product(product, expected.complaint(name, "an array")));
    }
  }
  return given;
}

GivenSettings given_settings(const StreamRequest& request) {
  GivenSettings given;
  given.values = given_values(request.settings, request.arrays, "");
  if (request.products.empty()) return given;
  auto& products = given.products.emplace();
  for (const auto& [name, product] : request.products)
    products[name] = given_values(product.settings, product.arrays, name);
  return given;
}

wire::Request open_request(const StreamRequest& request) {
  const std::string name =
      request.name.empty() ? fmt::format("stream-{:08x}", std::random_device()()) : request.name;
  if (!is_valid_name(name))
    throw Error(ErrorCode::bad_message,
                Expected(std::string(kNameRule)).complaint("the stream's name", name));
  return {.op = wire::Op::open,
          .stream = name,
          .pipeline = request.pipeline,
          .settings = given_settings(request),
          .ring_bytes = request.ring_bytes};
}

}  // namespace

Stream::Stream(std::unique_ptr<client::LinkedStream> linked) : linked_(std::move(linked)) {}
Stream::Stream(Stream&&) noexcept = default;
Stream& Stream::operator=(Stream&&) noexcept = default;
Stream::~Stream() = default;

[[gnu::hot]] const StreamInfo& Stream::info() const { return linked_->info(); }

std::string_view Stream::transport() const { return linked_->rings() ? "shared_memory" : "zeromq"; }

void Stream::write(std::span<const std::byte> samples, const Labels& labels) {
  require_finite(labels);
  reserved_bytes_ = 0;
  linked_->write(samples, labels);
}

void Stream::write_shared(std::span<const std::byte> samples, const std::shared_ptr<const void>& owner,
                          const Labels& labels) {
  require_finite(labels);
  reserved_bytes_ = 0;
  linked_->write_shared(samples, owner, labels);
}

[[gnu::hot]] std::span<std::byte> Stream::reserve(std::size_t bytes) {
  if (bytes > info().max_block_bytes) {
    throw Error(ErrorCode::too_large, fmt::format("{} bytes cannot be reserved; max_block_bytes is {}", bytes,
                                                  info().max_block_bytes));
  }
  const std::span<std::byte> room = linked_->reserve(bytes);
  reserved_bytes_ = bytes;
  return room;
}

[[gnu::hot]] void Stream::commit(std::size_t bytes, const Labels& labels) {
  require_finite(labels);
  if (bytes > reserved_bytes_) {
    throw Error(ErrorCode::too_large,
                fmt::format("{} bytes cannot be committed; {} are reserved", bytes, reserved_bytes_));
  }
  reserved_bytes_ = 0;
  linked_->commit(bytes, labels);
}

Closed Stream::close() { return linked_->close(); }

Client::Client(const std::string& endpoint, const ClientOptions& options) {
  constexpr std::string_view kSharedMemory = "shm://";
  if (endpoint.starts_with(kSharedMemory)) {
    link_ = std::make_unique<client::ShmLink>(endpoint.substr(kSharedMemory.size()), options);
  } else {
    link_ = std::make_unique<client::ZmqLink>(endpoint, options);
  }
}

Client::Client(Client&&) noexcept = default;
Client& Client::operator=(Client&&) noexcept = default;
Client::~Client() = default;

Stream Client::open(const StreamRequest& request, Handlers handlers) {
  wire::Request opening = open_request(request);
  // The driver may take seconds to start, which is longer than the daemon waits for an `open`.
  if (asks_for_card(request)) opening.cards = client::visible_cards();
  return Stream(link_->open(opening, std::move(handlers)));
}

ArrayPlan Client::plan(const StreamRequest& request) {
  if (asks_for_card(request))
    throw Error(ErrorCode::bad_settings,
                "results is card, but a plan fills the host's memory; expected host");
  wire::Request settling = open_request(request);
  settling.settled = true;
  return {*link_, std::move(settling)};
}

[[gnu::hot]] bool Client::poll(std::chrono::nanoseconds timeout) { return link_->poll(timeout); }

}  // namespace fftd
