#include "clients/cpp/link.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace fftd::client {
namespace {

/// The first block carries the labels.
template <class Send>
void in_blocks(std::size_t most, std::span<const std::byte> samples, Labels labels, Send send) {
  do {
    const auto block = samples.first(std::min(most, samples.size()));
    send(block, std::exchange(labels, {}));
    samples = samples.subspan(block.size());
  } while (!samples.empty());
}

std::size_t longest_block(const StreamInfo& info) {
  return std::min(info.max_block_bytes, info.window_bytes / 4);
}

}  // namespace

void LinkedStream::write(std::span<const std::byte> samples, const Labels& labels) {
  // A short copy is still in the cache when a socket takes it.
  const std::size_t most = std::min<std::size_t>(longest_block(info_), rings() ? SIZE_MAX : 2 * kMiB);
  in_blocks(most, samples, labels, [&](auto block, const Labels& first) {
    std::byte* room = reserve(block.size()).data();
    const auto in_rings = rings();
    copy_on_threads(block, room, in_rings ? in_rings->reader() : Reader::socket);
    commit(block.size(), first);
  });
}

void LinkedStream::write_shared(std::span<const std::byte> samples, const std::shared_ptr<const void>& owner,
                                const Labels& labels) {
  in_blocks(longest_block(info_), samples, labels,
            [&](auto block, const Labels& first) { send_shared(block, owner, first); });
}

StreamInfo info_of(wire::Opened opened) {
  StreamInfo info{std::move(opened.settings), std::move(opened.backend), opened.window_bytes,
                  opened.max_block_bytes, opened.noise_bandwidth_bins};
  for (auto& [name, product] : opened.products)
    info.products[name] = {std::move(product.settings), product.noise_bandwidth_bins, product.filter_delay};
  info.filter_delay = opened.filter_delay;
  if (!opened.on_card.card.empty()) info.card = ordinal_of(opened.on_card.card);
  info.why_host = std::move(opened.why_host);
  info.why_usual = std::move(opened.why_usual);
  return info;
}

std::vector<std::string> product_names(const StreamInfo& info) {
  if (info.products.empty()) return {""};
  std::vector<std::string> names;
  names.reserve(info.products.size());
  for (const auto& [name, product] : info.products) names.push_back(name);
  return names;
}

wire::OpenMessage checked_open(const wire::Request& request) {
  wire::OpenMessage message = wire::encode_open(request);
  if (message.header.size() <= wire::kLargestHeader) return message;
  throw Error(
      ErrorCode::too_large,
      fmt::format("the settings take {} bytes as text; expected at most {}, with long lists as arrays",
                  message.header.size(), wire::kLargestHeader));
}

std::chrono::milliseconds longest_sleep(const ClientOptions& options) {
  const std::chrono::milliseconds between_pings = options.timeout / 4;
  return options.on_wait ? std::min(between_pings, std::chrono::milliseconds(100)) : between_pings;
}

[[gnu::hot]] void hand_over(const Handlers& handlers, const ResultInfo& info, std::span<const std::byte> data,
                            bool on_card) {
  if (data.size() != std::uint64_t{info.rows} * info.channels * info.bins * bytes_of(info.dtype)) {
    throw Error(ErrorCode::bad_message, fmt::format("a result's {} bytes do not fit its shape", data.size()));
  }
  if (info.bins > 0 && handlers.on_result)
    handlers.on_result(on_card ? Result{info, {}, data.data()} : Result{info, data});
  if (info.bins == 0 && handlers.on_examined) handlers.on_examined(info);
}

void hand_over(const Handlers& handlers, const Gap& gap) {
  if (handlers.on_gap) handlers.on_gap(gap);
}

void hand_over(const Handlers& handlers, const Events& events) {
  if (handlers.on_events) handlers.on_events(events);
}

void throw_closed(CloseReason reason) {
  if (reason == CloseReason::shutdown)
    throw Error(ErrorCode::shutting_down, "the daemon shut down and closed the stream");
  if (reason == CloseReason::failed) throw Error(ErrorCode::backend_failed, "the stream has failed");
  throw Error(ErrorCode::unknown_stream, "the stream is closed");
}

void throw_silent(const std::string& endpoint, std::chrono::milliseconds timeout) {
  throw Error(ErrorCode::timeout, fmt::format("no answer from {} in {:g} s; is fftd running there?", endpoint,
                                              std::chrono::duration<double>(timeout).count()));
}

}  // namespace fftd::client
