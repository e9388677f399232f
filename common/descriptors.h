// Passing descriptors over a Unix socket, each group as one message of one byte.
#pragma once

#include <sys/socket.h>

#include <cerrno>
#include <span>
#include <vector>

#include "common/protocol.h"
#include "common/unique_fd.h"

namespace feedline {

// Sends at most kMaxOutputs descriptors, without waiting. Returns false, with errno set, on
// failure.
inline bool SendDescriptors(int socket, std::span<const int> fds) {
  char byte = 0;
  iovec content{&byte, 1};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int) * kMaxOutputs)] = {};
  const msghdr message{.msg_iov = &content,
                       .msg_iovlen = 1,
                       .msg_control = control,
                       .msg_controllen = CMSG_SPACE(sizeof(int) * fds.size())};
  cmsghdr* header = CMSG_FIRSTHDR(&message);
  *header = {CMSG_LEN(sizeof(int) * fds.size()), SOL_SOCKET, SCM_RIGHTS};
  auto* next = reinterpret_cast<int*>(CMSG_DATA(header));
  for (const int fd : fds) *next++ = fd;
  return sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0;
}

// Receives one group of descriptors. It never waits, because the sender passes them before it
// announces them. On failure it returns none and sets errno, to EMFILE if this process has too many
// open files.
inline std::vector<UniqueFd> ReceiveDescriptors(int socket) {
  char byte = 0;
  iovec content{&byte, 1};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int) * kMaxOutputs)] = {};
  msghdr message{.msg_iov = &content,
                 .msg_iovlen = 1,
                 .msg_control = control,
                 .msg_controllen = sizeof(control)};
  std::vector<UniqueFd> fds;
  errno = ENOMSG;
  if (recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) != 1) return fds;
  if (const cmsghdr* header = CMSG_FIRSTHDR(&message)) {
    const auto* numbers = reinterpret_cast<const int*>(CMSG_DATA(header));
    for (size_t i = 0; CMSG_LEN(i * sizeof(int)) < header->cmsg_len; ++i)
      fds.emplace_back(numbers[i]);
  }
  if ((message.msg_flags & MSG_CTRUNC) != 0) {
    fds.clear();
    errno = EMFILE;
  }
  return fds;
}

}  // namespace feedline
