// cpp-httplib parses requests and frames responses, and this is the only file that includes it.
//
// It is handed a Connection, and does not listen itself. Its own loop shares a fixed pool of
// threads among connections, idle ones too, and stops by breaking off the streams that a drain must
// finish. Older versions also bound neither a request's head nor a chunked body, read an unread
// body as the next request, and cannot tell a handler that its client has gone.

#include "http.h"

#include <fmt/core.h>
#include <httplib.h>

#include <algorithm>
#include <limits>
#include <optional>

#include "../ascii.h"
#include "../command.h"
#include "api_error.h"
#include "connection.h"

namespace kimi::cli::server {
namespace {

// Its methods are those of all versions together, so none can be marked as an override.
// NOLINTBEGIN(modernize-use-override)
class ConnectionStream final : public httplib::Stream {
 public:
  explicit ConnectionStream(Connection& connection) : connection_(connection) {}

  ssize_t read(char* bytes, std::size_t size) {
    const std::size_t count = connection_.Read({bytes, size});
    if (in_head_) HideRange({bytes, count});
    return static_cast<ssize_t>(count);
  }
  ssize_t write(const char* bytes, std::size_t size) {
    return connection_.Write({bytes, size}) ? static_cast<ssize_t>(size) : -1;
  }

  // Reading and writing do their own waiting.
  bool is_readable() const { return true; }
  bool is_writable() const { return true; }
  bool wait_readable() const { return true; }
  bool wait_writable() const { return true; }

  // It has no use for the socket, and older versions refuse one above FD_SETSIZE.
  socket_t socket() const { return INVALID_SOCKET; }
  void get_remote_ip_and_port(std::string& /*ip*/, int& /*port*/) const {}
  void get_local_ip_and_port(std::string& /*ip*/, int& /*port*/) const {}
  time_t duration() const { return 0; }

  void EndHead() { in_head_ = false; }

 private:
  // Renames the Range header. Older versions give it to std::regex before any handler is asked,
  // which takes megabytes of stack for a long one.
  void HideRange(std::span<char> bytes) {
    constexpr std::string_view kName = "\nrange";
    for (char& c : bytes) {
      const bool goes_on = std::tolower(static_cast<unsigned char>(c)) == kName[matched_];
      matched_ = c == '\n' ? 1 : goes_on ? matched_ + 1 : 0;
      if (matched_ < kName.size()) continue;
      c = '_';
      matched_ = 0;
    }
  }

  Connection& connection_;
  bool in_head_ = true;
  std::size_t matched_ = 0;
};
// NOLINTEND(modernize-use-override)

ApiError TimedOut() { return {408, "the rest of the request did not arrive in time"}; }

ApiError TooLarge(std::size_t max_bytes) {
  return {413, fmt::format("the body is larger than the limit of {} bytes", max_bytes),
          "request_too_large"};
}

// One request, from its head to the end of its response.
class Exchange final : public Request {
 public:
  // Leaves in `parsed` only what cpp-httplib should act on: it is to reach the one handler, and not
  // to parse forms or spend time compressing.
  Exchange(Connection& connection, httplib::Request& parsed)
      : connection_(connection),
        method_(parsed.method),
        path_(std::exchange(parsed.path, "/")),
        headers_(parsed.headers),
        is_http10_(parsed.version == "HTTP/1.0") {
    for (const char* name : {"Accept-Encoding", "Content-Type", "Expect", "Upgrade"}) {
      parsed.headers.erase(name);
    }
    const std::size_t lengths = headers_.count("Content-Length");
    body_is_unread_ = headers_.count("Transfer-Encoding") > 0 || lengths > 1 ||
                      (lengths == 1 && Header("Content-Length") != "0");
  }

  const std::string& method() const override { return method_; }
  const std::string& path() const override { return path_; }
  bool ClientLeft() const override { return connection_.ClientLeft(); }

  std::string Header(const char* name) const override {
    const auto found = headers_.find(name);
    return found == headers_.end() ? "" : found->second;
  }

  std::string ReadBody(std::size_t max_bytes,
                       const std::function<void(std::size_t)>& admit) override {
    if (reader_ == nullptr || !body_is_unread_) return "";
    CheckFraming(max_bytes);
    if (!is_http10_ && LowerCase(Header("Expect")) == "100-continue") {
      connection_.Write("HTTP/1.1 100 Continue\r\n\r\n");
    }

    // The limit is on the decoded bytes. Those on the wire have one too, since chunk headers and
    // compressed data can go on for ever and yield none.
    connection_.Allow(2 * max_bytes + kMaxHeadBytes);
    std::string body;
    bool fits = true;
    const bool complete = (*reader_)([&](const char* bytes, std::size_t size) {
      fits = fits && size <= max_bytes - body.size();
      if (!fits) return false;
      admit(body.size() + size);
      body.append(bytes, size);
      return true;
    });
    const Connection::Fault fault = connection_.fault();
    if (!fits || fault == Connection::Fault::kTooLong) throw TooLarge(max_bytes);
    if (fault == Connection::Fault::kTimedOut) throw TimedOut();
    if (!complete || fault != Connection::Fault::kNone) {
      throw ApiError(400, "the body is cut short, or its chunks or compression cannot be read");
    }
    body_is_unread_ = false;
    return body;
  }

  void set_reader(const httplib::ContentReader* reader) { reader_ = reader; }
  bool is_http10() const { return is_http10_; }

  // Whether the next byte begins a request. Older versions take a chunk that ends amiss for the
  // last one, and leave the rest of the body.
  bool is_at_end() const { return !body_is_unread_ && headers_.count("Transfer-Encoding") == 0; }

 private:
  // A proxy in front must not be able to disagree about where the body ends.
  void CheckFraming(std::size_t max_bytes) const {
    if (headers_.count("Content-Length") + headers_.count("Transfer-Encoding") > 1) {
      throw ApiError(400, "give one Content-Length or one Transfer-Encoding");
    }
    if (headers_.count("Content-Length") == 1) {
      const auto length = ToNumber<std::uint64_t>(Header("Content-Length"));
      if (!length) throw ApiError(400, "Content-Length is not a number of bytes");
      if (*length > max_bytes) throw TooLarge(max_bytes);
    } else if (LowerCase(Header("Transfer-Encoding")) != "chunked") {
      throw ApiError(400, "the only Transfer-Encoding that is supported is chunked");
    }
    constexpr std::array kEncodings = {"", "identity", "gzip", "deflate", "br"};
    if (std::ranges::count(kEncodings, Header("Content-Encoding")) == 0) {
      throw ApiError(415, "Content-Encoding must be gzip, deflate or br");
    }
  }

  Connection& connection_;
  std::string method_;
  std::string path_;
  httplib::Headers headers_;
  bool is_http10_;
  const httplib::ContentReader* reader_ = nullptr;
  bool body_is_unread_ = false;
};

// In place of all that it had.
void SetError(httplib::Response& response, const ApiError& error) {
  response.status = error.status();
  response.headers.clear();
  response.set_content(error.ToJson(), "application/json");
}

class Protocol final : private httplib::Server {
 public:
  Protocol(Connection& connection, const server::Handler& handler)
      : connection_(connection), handler_(handler) {
    svr_sock_ = 0;  // Never used, but it takes INVALID_SOCKET to mean that streams must stop.
    set_payload_max_length(std::numeric_limits<std::size_t>::max());
    set_pre_routing_handler([this](const httplib::Request& request, httplib::Response& response) {
      if (request.method == "POST") return HandlerResponse::Unhandled;
      Respond(nullptr, response);
      return HandlerResponse::Handled;
    });
    Post("/", [this](const httplib::Request& /*request*/, httplib::Response& response,
                     const httplib::ContentReader& reader) { Respond(&reader, response); });
    set_exception_handler(
        [](const httplib::Request& /*request*/, httplib::Response& response,
           const std::exception_ptr& failure) { SetError(response, ApiError::From(failure)); });
    set_post_routing_handler([this](const httplib::Request& /*request*/,
                                    httplib::Response& response) { FinishHead(response); });
  }

  void Run() {
    for (bool open = true; open && connection_.AwaitRequest();) {
      exchange_.reset();
      connection_.Allow(kMaxHeadBytes);
      open = Process(*this) && !closing_;
    }
    if (closing_) connection_.Linger();
  }

 private:
  // A template, so that only the signature that this version has is compiled.
  template <typename Self>
  bool Process(Self& self) {
    ConnectionStream stream(connection_);
    const std::function<void(httplib::Request&)> begin = [&](httplib::Request& parsed) {
      stream.EndHead();
      exchange_.emplace(connection_, parsed);
    };
    if constexpr (requires { self.process_request(stream, false, closing_, begin); }) {
      return self.process_request(stream, false, closing_, begin);
    } else {
      return self.process_request(stream, "", 0, "", 0, false, closing_, begin);
    }
  }

  void Respond(const httplib::ContentReader* reader, httplib::Response& out) {
    if (!exchange_) return;
    exchange_->set_reader(reader);
    Response response = handler_(*exchange_);
    exchange_->set_reader(nullptr);

    out.status = response.status;
    for (const auto& [name, value] : response.headers) out.set_header(name, value);
    if (!response.stream) {
      if (!response.body.empty()) out.set_header("Content-Type", response.content_type);
      out.body = std::move(response.body);
      return;
    }
    const auto provide = [stream = std::move(response.stream)](std::size_t /*offset*/,
                                                               httplib::DataSink& sink) {
      const bool complete = stream(
          [&sink](std::string_view bytes) { return sink.write(bytes.data(), bytes.size()); });
      if (complete) sink.done();
      return complete;
    };
    if (exchange_->is_http10()) {  // It has no chunks, and is what nginx sends by default.
      out.set_content_provider(response.content_type, provide);
    } else {
      out.set_chunked_content_provider(response.content_type, provide);
    }
  }

  ApiError HeadError(int status) const {
    if (connection_.fault() == Connection::Fault::kTimedOut) return TimedOut();
    if (status == 414) return {414, "the URL is too long"};
    if (connection_.fault() == Connection::Fault::kTooLong) {
      return {431, fmt::format("the headers are larger than the limit of {} bytes", kMaxHeadBytes)};
    }
    return {400, "the request line or a header is malformed or too long"};
  }

  // Sees every response just before it is sent, those that cpp-httplib makes itself included.
  void FinishHead(httplib::Response& response) {
    if (!exchange_) {
      SetError(response, HeadError(response.status));
      response.set_header("Content-Length", std::to_string(response.body.size()));
    }
    closing_ = closing_ || !exchange_ || !exchange_->is_at_end() || exchange_->is_http10() ||
               connection_.draining();
    for (const char* name : {"Accept-Ranges", "Connection", "Keep-Alive"}) {
      response.headers.erase(name);
    }
    if (closing_) response.set_header("Connection", "close");
  }

  Connection& connection_;
  const server::Handler& handler_;
  std::optional<Exchange> exchange_;  // Unset until a head has been parsed.
  bool closing_ = false;
};

}  // namespace

void ServeHttp(Connection& connection, const Handler& handler) {
  Protocol(connection, handler).Run();
}

std::string OverloadResponse() {
  const std::string body = Exhausted().ToJson();
  return fmt::format(
      "HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\nContent-Length: {}\r\n"
      "Content-Type: application/json\r\n\r\n{}",
      body.size(), body);
}

}  // namespace kimi::cli::server
