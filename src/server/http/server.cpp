#include "server/http/server.h"

// Boost 1.81's awaitable.hpp needs <utility> without including it.
#include <utility>

#include <algorithm>
#include <atomic>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <chrono>
#include <thread>
#include <unordered_set>

#include "core/error.h"
#include "core/log.h"
#include "server/http/access.h"
#include "server/http/identifiers.h"

namespace bolide::server {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::awaitable;
using asio::use_awaitable;
using asio::ip::tcp;
using boost::system::error_code;
using Parser = http::request_parser<http::string_body>;
using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

constexpr std::size_t kMaxHeadBytes = 32 << 10;
constexpr std::size_t kShortRead = 2 << 10;
constexpr std::size_t kLongRead = 64 << 10;
// The bodies that are arriving or waiting for a worker may together be this many times the largest.
constexpr std::size_t kMostFullBodies = 64;
// Longer than the 90 s for which proxies keep idle connections, so that they never reuse one that we are closing.
constexpr Seconds kIdleTimeout(120);
constexpr Seconds kClosingTimeout(2);
constexpr std::chrono::milliseconds kWatchPeriod(100);

Clock::time_point after(Seconds delay) { return Clock::now() + std::chrono::duration_cast<Clock::duration>(delay); }

// One request's part in the bytes of all bodies.
class BodyShare {
 public:
  explicit BodyShare(std::atomic<std::size_t>& total) : total_(total) {}
  BodyShare(BodyShare&& other) noexcept : total_(other.total_), bytes_(std::exchange(other.bytes_, 0)) {}
  ~BodyShare() { total_ -= bytes_; }

  // Returns the new total.
  std::size_t resize(std::size_t bytes) { return total_ += bytes - std::exchange(bytes_, bytes); }

 private:
  std::atomic<std::size_t>& total_;
  std::size_t bytes_ = 0;
};

void copy_head(const Parser& parser, HttpRequest& request) {
  const auto& message = parser.get();
  const std::string_view target = message.target();
  request.method = message.method() == http::verb::head ? "GET" : std::string(message.method_string());
  request.path = target.substr(0, target.find('?'));
  for (const auto& field : message) {
    for (char& letter : request.headers.emplace_back(field.name_string(), field.value()).first) {
      if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
    }
  }
}

}  // namespace

class Connection;

// What the connections of one server share.
struct Site {
  HttpOptions options;
  Access access{.allowed_origins = options.allowed_origins};
  HttpService* service = nullptr;
  std::unordered_set<Connection*> connections;
  std::atomic<std::size_t> body_bytes = 0;
  bool loading = true;
  bool draining = false;
  asio::io_context context{1};
  asio::steady_timer loaded{context, Clock::time_point::max()};  // Cancelled as a signal.
  asio::thread_pool workers{kWorkers};
};

// Lives on the context's thread alone. Requests are answered in turn.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Site& site, tcp::socket socket) : site_(site), socket_(std::move(socket)) {
    site_.connections.insert(this);
  }
  ~Connection() { site_.connections.erase(this); }

  static awaitable<void> serve(std::shared_ptr<Connection> self) {
    try {
      self->socket_.set_option(tcp::no_delay(true));
      self->socket_.non_blocking(true);
      for (bool again = true; again;) again = co_await self->exchange();
      co_await self->linger();
    } catch (const boost::system::system_error&) {
      // The client hung up, or took too long.
    } catch (const std::exception& error) {
      log(LogLevel::error, "a connection failed: {}", error.what());
    }
    self->close();
  }

  void stop() {
    if (!responder_) return close();
    close_after(kClosingTimeout);
    stopping_ = true;
    responder_->cancel();
  }

  bool holds_up_drain() const { return in_time_ && socket_.is_open(); }

  void break_silence() {
    if (responder_) responder_->break_silence();
  }

 private:
  // Reads one request and sends its reply. Returns whether another may follow.
  awaitable<bool> exchange() {
    if (input_.size() == 0) {
      close_after(kIdleTimeout);
      co_await read(kShortRead);
    }
    close_after(Seconds(site_.options.client_timeout_seconds));
    Parser parser;
    BodyShare share(site_.body_bytes);
    HttpRequest request{.received = Clock::now(), .late = site_.draining};
    in_time_ = !request.late;
    const error_code error = co_await read_request(parser, request, share);
    input_.shrink_to_fit();
    keep_open();
    while (site_.loading && !site_.service->answers_while_loading(request)) {
      error_code woken;
      co_await site_.loaded.async_wait(asio::redirect_error(use_awaitable, woken));
    }

    request.id = request_id(request.header("x-request-id"));
    const bool modern = parser.get().version() >= 11;
    const bool keep_alive = !error && parser.is_done() && modern && parser.keep_alive() && !site_.draining;
    Responder::Framing framing{.keep_alive = keep_alive,
                               .chunked = modern,
                               .head_only = parser.get().method() == http::verb::head,
                               .headers = site_.access.cross_origin_headers(request)};
    framing.headers.emplace_back("X-Request-Id", request.id);
    responder_ = std::make_shared<Responder>(std::move(framing), waker());
    ended_ = false;
    if (error) {
      auto [status, message] = refusal_of(error);
      site_.service->refuse(request, responder_, status, std::move(message));
    } else {
      dispatch(std::move(request), std::move(share));
    }

    flush();
    watch_for_hang_up();
    while (responder_) {
      error_code woken;
      co_await replied_.async_wait(asio::redirect_error(use_awaitable, woken));
    }
    in_time_ = false;
    co_return keep_alive && !stopping_ && socket_.is_open();
  }

  awaitable<void> read(std::size_t most) {
    input_.commit(co_await socket_.async_read_some(input_.prepare(most), use_awaitable));
  }

  awaitable<error_code> read_request(Parser& parser, HttpRequest& request, BodyShare& share) {
    parser.header_limit(kMaxHeadBytes);
    parser.body_limit(site_.options.max_body_bytes);
    while (!parser.is_done()) {
      const bool in_body = parser.is_header_done();
      error_code error = http::error::need_more;
      if (input_.size() != 0) input_.consume(parser.put(input_.data(), error));
      if (!in_body && parser.is_header_done()) {
        copy_head(parser, request);
        if (!error && !site_.service->wants_body(request)) co_return error_code();
      }
      // Only what has arrived counts, so that merely announcing large bodies keeps nobody out.
      if (const std::size_t arrived = parser.get().body().size();
          arrived != 0 && share.resize(arrived) / kMostFullBodies > site_.options.max_body_bytes) {
        share.resize(0);
        std::string().swap(parser.get().body());
        co_return http::error::buffer_overflow;
      }
      if (error == http::error::need_more) {
        // The parser has no limit of its own for a chunk's size line or for trailers.
        if (input_.size() > kMaxHeadBytes) co_return http::error::header_limit;
        co_await read(in_body ? kLongRead : kShortRead);
      } else if (error) {
        co_return error;
      } else if (!in_body && !parser.is_done() && parser.get().version() >= 11 &&
                 boost::beast::iequals(parser.get()[http::field::expect], "100-continue")) {
        for (std::string_view rest = "HTTP/1.1 100 Continue\r\n\r\n"; !rest.empty();) {
          rest.remove_prefix(co_await socket_.async_write_some(asio::buffer(rest), use_awaitable));
        }
      }
    }
    request.body = std::move(parser.get().body());
    co_return error_code();
  }

  std::pair<int, std::string> refusal_of(const error_code& error) const {
    if (error == http::error::header_limit) {
      return {431, fmt::format("the headers exceed the limit of {} bytes", kMaxHeadBytes)};
    }
    if (error == http::error::body_limit) {
      return {413, fmt::format("the body exceeds the limit of {} bytes", site_.options.max_body_bytes)};
    }
    if (error == http::error::buffer_overflow) {
      return {429, fmt::format("the bodies of all waiting requests exceed the limit of {} bytes",
                               kMostFullBodies * site_.options.max_body_bytes)};
    }
    return {400, "the request is not valid HTTP: " + error.message()};
  }

  void dispatch(HttpRequest request, BodyShare share) {
    HttpService& service = *site_.service;
    if (auto problem = site_.access.problem(request)) {
      service.refuse(request, responder_, 403, std::move(*problem));
    } else if (const auto permission = site_.access.preflight(request)) {
      responder_->send(*permission);
    } else if (request.body.empty()) {
      // Probes are answered even when every worker is busy.
      service.handle(request, responder_);
    } else {
      asio::post(site_.workers, [&service, request = std::move(request), share = std::move(share),
                                 responder = responder_] { service.handle(request, responder); });
    }
  }

  std::function<void()> waker() {
    return [&context = site_.context, weak = weak_from_this()] {
      asio::post(context, [weak] {
        if (const auto self = weak.lock()) self->flush();
      });
    };
  }

  // Runs once for every token, so it writes directly and involves no coroutine or timer unless the client lags.
  void flush() {
    while (responder_ && !blocked_) {
      if (sent_ < output_.size()) {
        error_code error;
        sent_ += socket_.write_some(asio::buffer(output_) + sent_, error);
        if (error == asio::error::would_block) return flush_when_writable();
        if (error) return close();
      } else if (ended_) {
        std::string().swap(output_);
        sent_ = 0;
        std::exchange(responder_, nullptr)->end(true);
        replied_.cancel();
      } else {
        ended_ = responder_->take(output_);
        sent_ = 0;
        if (output_.empty() && !ended_) return;
      }
    }
  }

  void flush_when_writable() {
    blocked_ = true;
    close_after(Seconds(site_.options.client_timeout_seconds));
    socket_.async_wait(tcp::socket::wait_write, [self = shared_from_this()](const error_code& error) {
      if (error) return self->close();
      self->blocked_ = false;
      self->keep_open();
      self->flush();
    });
  }

  // A queued or unstreamed request writes nothing for a long time, so only reading shows that its client has gone.
  void watch_for_hang_up() {
    if (!responder_ || watching_ || input_.size() > kLongRead) return;
    watching_ = true;
    socket_.async_wait(tcp::socket::wait_read, [self = shared_from_this()](error_code error) {
      self->watching_ = false;
      if (!self->responder_) return;
      if (!error) self->input_.commit(self->socket_.read_some(self->input_.prepare(kShortRead), error));
      if (error && error != asio::error::would_block) return self->close();
      self->watch_for_hang_up();
    });
  }

  // Closing with input unread would reset the connection, and the client could lose the reply.
  awaitable<void> linger() {
    socket_.shutdown(tcp::socket::shutdown_send);
    close_after(kClosingTimeout);
    for (;;) {
      input_.clear();
      co_await read(kLongRead);
    }
  }

  void close_after(Seconds delay) {
    if (stopping_) return;
    deadline_.expires_at(after(delay));
    deadline_.async_wait([self = shared_from_this()](const error_code& error) {
      // A wait that had already completed when the deadline moved is not cancelled.
      if (!error && self->deadline_.expiry() <= Clock::now()) self->close();
    });
  }

  void keep_open() {
    if (!stopping_) deadline_.expires_at(Clock::time_point::max());
  }

  void close() {
    error_code ignored;
    socket_.close(ignored);
    deadline_.cancel();
    replied_.cancel();
    if (const auto responder = std::exchange(responder_, nullptr)) {
      responder->cancel();
      responder->end(false);
    }
  }

  Site& site_;
  tcp::socket socket_;
  asio::steady_timer deadline_{site_.context};
  asio::steady_timer replied_{site_.context, Clock::time_point::max()};  // Cancelled as a signal.
  boost::beast::flat_buffer input_;
  std::shared_ptr<Responder> responder_;  // Set while a reply is owed.
  std::string output_;
  std::size_t sent_ = 0;
  bool ended_ = false;    // `output_` is the end of the reply.
  bool in_time_ = false;  // A request is arriving or being answered that began before the server drained.
  bool blocked_ = false;
  bool watching_ = false;
  bool stopping_ = false;
};

class HttpServer::Listener {
 public:
  explicit Listener(const HttpOptions& options) : site_{.options = options} {
    try {
      const tcp::endpoint endpoint = resolve();
      acceptor_ = tcp::acceptor(site_.context, endpoint);
      if (endpoint.address().is_loopback()) site_.access.loopback_name = options.host;
    } catch (const boost::system::system_error& error) {
      fail(ErrorCode::io, "cannot listen on {} port {}: {}", options.host, options.port, error.code().message());
    }
  }

  std::string url() const {
    const tcp::endpoint endpoint = acceptor_.local_endpoint();
    const std::string address = endpoint.address().to_string();
    return fmt::format("http://{}:{}", endpoint.address().is_v6() ? "[" + address + "]" : address, endpoint.port());
  }

  bool is_on_loopback() const { return !site_.access.loopback_name.empty(); }

  void run(HttpService& service, const std::function<void()>& load, const std::function<void()>& on_ready) {
    site_.service = &service;
    asio::co_spawn(site_.context, accept(), asio::detached);
    serve_during(load);

    asio::signal_set signals(site_.context, SIGINT, SIGTERM);
    signals.async_wait([&](const error_code& error, int number) {
      signals.clear();  // A second signal ends the process at once.
      if (!error) drain(Seconds(number == SIGTERM ? site_.options.drain_timeout_seconds : 0));
    });
    on_ready();
    asio::co_spawn(site_.context, watch(signals), asio::detached);
    site_.context.run();
    site_.workers.stop();
    site_.workers.join();
  }

 private:
  void serve_during(const std::function<void()>& load) {
    {
      const std::jthread early([&](const std::stop_token& token) {
        const std::stop_callback stop(token, [&] { site_.context.stop(); });
        site_.context.run();
      });
      load();
    }
    site_.context.restart();
    site_.loading = false;
    site_.loaded.cancel();
  }

  // The port stays open meanwhile, so that probes and late clients are told why they are not served.
  void drain(Seconds timeout) {
    if (!std::exchange(site_.draining, true) && timeout > Seconds(0)) {
      log(LogLevel::info, "stopping once the open requests have finished, or in {} s", timeout.count());
    }
    stop_at_ = std::min(stop_at_, after(timeout));
  }

  awaitable<void> watch(asio::signal_set& signals) {
    const Seconds keep_alive_period(site_.options.keep_alive_seconds / 2);
    Clock::time_point next_keep_alive = after(keep_alive_period);
    asio::steady_timer pause(site_.context);
    while (!site_.draining ||
           (Clock::now() < stop_at_ && std::ranges::any_of(site_.connections, &Connection::holds_up_drain))) {
      pause.expires_after(kWatchPeriod);
      co_await pause.async_wait(use_awaitable);
      if (!site_.service->watch()) drain(kClosingTimeout);
      if (Clock::now() < next_keep_alive) continue;
      next_keep_alive = after(keep_alive_period);
      for (Connection* connection : site_.connections) connection->break_silence();
    }
    signals.cancel();
    acceptor_.close();
    for (Connection* connection : site_.connections) connection->stop();
  }

  // Most clients try a name such as localhost over IPv4, and some only that.
  tcp::endpoint resolve() {
    const auto found =
        tcp::resolver(site_.context)
            .resolve(site_.options.host, std::to_string(site_.options.port), tcp::resolver::numeric_service);
    for (const auto& entry : found) {
      if (entry.endpoint().address().is_v4()) return entry.endpoint();
    }
    return found.begin()->endpoint();
  }

  // Takes the whole backlog at each turn, because a turn is long when thousands of streams have tokens to send.
  awaitable<void> accept() {
    acceptor_.non_blocking(true);
    asio::steady_timer pause(site_.context);
    for (bool failing = false; acceptor_.is_open();) {
      error_code error;
      tcp::socket socket(site_.context);
      acceptor_.accept(socket, error);
      if (error == asio::error::would_block) {
        co_await acceptor_.async_wait(tcp::acceptor::wait_read, asio::redirect_error(use_awaitable, error));
      } else if (error) {
        // Out of descriptors, most likely. New clients wait in the backlog until some are free.
        if (!failing) log(LogLevel::warning, "cannot accept connections: {}", error.message());
        pause.expires_after(std::chrono::milliseconds(50));
        co_await pause.async_wait(use_awaitable);
      } else {
        asio::co_spawn(site_.context, Connection::serve(std::make_shared<Connection>(site_, std::move(socket))),
                       asio::detached);
      }
      failing = error.failed();
    }
  }

  Site site_;
  tcp::acceptor acceptor_{site_.context};
  Clock::time_point stop_at_ = Clock::time_point::max();
};

HttpServer::HttpServer(const HttpOptions& options) : listener_(std::make_unique<Listener>(options)) {}

HttpServer::~HttpServer() = default;

std::string HttpServer::url() const { return listener_->url(); }

bool HttpServer::is_on_loopback() const { return listener_->is_on_loopback(); }

void HttpServer::run(HttpService& service, const std::function<void()>& load, const std::function<void()>& on_ready) {
  listener_->run(service, load, on_ready);
}

}  // namespace bolide::server
