// Accepts connections, and gives each a thread. A thread that waits costs little, and no client can
// take one that another needs.
#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <list>
#include <string>
#include <thread>

#include "connection.h"
#include "latch.h"
#include "options.h"

namespace kimi::cli::server {

class Listener {
 public:
  using Serve = std::function<void(Connection&)>;

  // Takes the port, or throws. Connections wait in the kernel until Run().
  explicit Listener(const ServerOptions& options);
  ~Listener() { CutAll(); }

  const std::string& url() const { return url_; }
  bool is_loopback() const { return is_loopback_; }

  // Serves connections until Drain(). Then it gives up the port and returns, while those that have
  // a request go on. What `serve` refers to must live until CutAll().
  void Run(const Serve& serve);

  // Safe in a signal handler.
  void Drain() noexcept { draining_.Set(); }

  // Whether all connections ended in time.
  bool AwaitConnections(Seconds timeout);

  // Ends all connections, and waits for their threads.
  void CutAll();

 private:
  struct Client {
    Client(Descriptor socket, Seconds timeout, const Latch& draining)
        : connection(std::move(socket), timeout, draining) {}

    Connection connection;
    std::atomic<bool> done = false;
    std::jthread thread;
  };

  bool Accept(const Serve& serve);  // False if no connection could be taken.
  void CutLongestStalled(std::size_t tolerated);
  std::size_t Reap();  // Removes those that have ended, and counts them.

  Seconds client_timeout_;
  Descriptor socket_;
  std::string url_;
  bool is_loopback_ = false;
  Latch draining_;
  std::list<Client> clients_;
};

}  // namespace kimi::cli::server
