// Takes in a chat request, with its pictures and videos. They are fetched and decoded on the
// connection's own thread, before the request joins the queue. So a bad one gets a true status, and
// a slow one holds up no slot and no other stream.
#pragma once

#include <cstddef>
#include <exception>
#include <string>
#include <string_view>

#include "body.h"
#include "http.h"
#include "kimi/chat.h"
#include "service.h"

namespace kimi::cli::server {

// Each call throws to refuse.
class ChatIntake {
 public:
  ChatIntake(Service& service, const Request& request) : service_(service), request_(request) {}
  ChatIntake(const ChatIntake&) = delete;
  ChatIntake& operator=(const ChatIntake&) = delete;

  // The videos of the result can be read only within Start().
  ChatRequest Read(const Body& body);

  bool has_media() const { return has_media_; }

  // As Reply::Start(), which decodes the media.
  Reply Start(Session& session, const ChatRequest& chat);

 private:
  void CheckCount(std::size_t count) const;
  Media Resolve(MediaKind kind, std::string_view url);
  Media OpenVideoBytes(const std::string& bytes);
  Gate::Place AwaitTurn() const;
  void CheckPatience(const ApiError& late) const;
  void CheckPatience() const;

  template <typename Step>
  auto Remembering(const Step& step) -> Result<decltype(step())>;
  template <typename T>
  T Unwrap(Result<T> result) const;

  Service& service_;
  const Request& request_;
  const Clock::time_point start_ = Clock::now();
  std::size_t resolved_ = 0;
  std::size_t fetched_bytes_ = 0;
  bool has_media_ = false;
  std::exception_ptr failure_;  // What a callback could not throw through the library.
};

}  // namespace kimi::cli::server
