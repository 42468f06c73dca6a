#pragma once

#include <netinet/in.h>
#include <netinet/udp.h>
#include <sys/socket.h>

#include <array>
#include <cstring>

#include "formats/packets/packet.hpp"

namespace fftd::server {

/// Room for the datagrams of one `recvmmsg`. With GRO, each of its messages may be several of one length.
class DatagramBatch {
 public:
  static constexpr std::size_t kMessages = 32;

  /// Calls `visit(bytes, envelope)` for each datagram that has come, and returns the count of messages.
  template <class Visit>
  std::size_t receive(int socket, Visit visit) {
    for (std::size_t index = 0; index < received_; ++index) {
      Message& message = messages_[index];
      message.vector = {message.bytes.data(), message.bytes.size()};
      headers_.at(index).msg_hdr = {&message.sender,
                                    sizeof message.sender,
                                    &message.vector,
                                    1,
                                    message.notes.data(),
                                    message.notes.size(),
                                    0};
    }
    received_ = std::max(recvmmsg(socket, headers_.data(), wanted_, MSG_DONTWAIT, nullptr), 0);
    if (received_ > 0) wanted_ = std::min(kCachedBytes / (headers_.front().msg_len + 1), kMessages);
    for (std::size_t index = 0; index < received_; ++index)
      split(headers_.at(index), messages_[index], visit);
    return received_;
  }

 private:
  /// A call asks for about this much, which is then still in the core's cache when it is visited.
  static constexpr std::size_t kCachedBytes = std::size_t{256} * 1024;

  struct Message {
    std::array<std::byte, 65536> bytes;
    alignas(cmsghdr) std::array<std::byte, 2 * CMSG_SPACE(sizeof(int))> notes;
    sockaddr_in6 sender;
    iovec vector;
  };

  static packets::Envelope envelope_from(const sockaddr_in6& sender) {
    packets::Envelope envelope{.port = ntohs(sender.sin6_port)};
    if (sender.sin6_family == AF_INET6) {
      std::memcpy(envelope.address.data(), &sender.sin6_addr, sizeof sender.sin6_addr);
    } else {
      envelope.address[10] = envelope.address[11] = 0xFF;
      std::memcpy(&envelope.address[12],
                  reinterpret_cast<const std::byte*>(&sender) + offsetof(sockaddr_in, sin_addr),
                  sizeof(in_addr));
    }
    return envelope;
  }

  template <class Visit>
  static void split(mmsghdr& header, const Message& message, Visit& visit) {
    packets::Envelope envelope = envelope_from(message.sender);
    std::uint32_t length = header.msg_len;
    for (cmsghdr* note = CMSG_FIRSTHDR(&header.msg_hdr); note != nullptr;
         note = CMSG_NXTHDR(&header.msg_hdr, note)) {
      if (note->cmsg_level == SOL_UDP && note->cmsg_type == UDP_GRO)
        std::memcpy(&length, CMSG_DATA(note), sizeof length);
      if (note->cmsg_level == SOL_SOCKET && note->cmsg_type == SO_RXQ_OVFL)
        std::memcpy(&envelope.kernel_drops, CMSG_DATA(note), sizeof envelope.kernel_drops);
    }
    std::span<const std::byte> rest = std::span(message.bytes).first(header.msg_len);
    do {
      const std::span datagram = rest.first(std::min<std::size_t>(length, rest.size()));
      rest = rest.subspan(datagram.size());
      visit(datagram, envelope);
    } while (!rest.empty());
  }

  std::vector<Message> messages_ = std::vector<Message>(kMessages);
  std::array<mmsghdr, kMessages> headers_{};
  /// So many headers must be set afresh.
  std::size_t received_ = kMessages;
  std::size_t wanted_ = kMessages;
};

}  // namespace fftd::server
