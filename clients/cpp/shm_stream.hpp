#pragma once

#include "clients/cpp/shm_link.hpp"

namespace fftd::client {

/// A stream of an `shm://` endpoint. It ends with its daemon.
class ShmStream final : public LinkedStream {
 public:
  ShmStream(ShmLink& link, Descriptor socket, const wire::Request& request, Handlers handlers)
      : LinkedStream(std::move(handlers)),
        link_(link),
        rings_(std::make_shared<Rings>(std::move(socket), request)) {}
  ~ShmStream() override;

  std::span<std::byte> reserve(std::size_t bytes) override;
  void commit(std::size_t bytes, const Labels& labels) override;
  void send_shared(std::span<const std::byte> samples, const std::shared_ptr<const void>& owner,
                   const Labels& labels) override;
  Closed close() override;
  void settle() override;
  void serve_until(const std::function<bool()>& done) override { link_.serve_until(done); }
  [[nodiscard]] std::shared_ptr<Rings> rings() const override { return rings_; }

  // For the link.

  [[nodiscard]] bool is_open() const { return is_open_; }
  [[nodiscard]] bool awaits_card() const { return rings_->awaits_card(); }
  /// Calls the handlers for what is new. False if the daemon has done nothing.
  bool serve();

 private:
  void wait_for_room(std::size_t bytes);
  void require_open() const;
  void handle(Message message);

  ShmLink& link_;
  const std::shared_ptr<Rings> rings_;
  bool is_open_ = false;
  std::uint64_t blocks_sent_ = 0;
  std::uint64_t blocks_settled_ = 0;
  bool close_sent_ = false;
  std::optional<Closed> closed_;
};

}  // namespace fftd::client
