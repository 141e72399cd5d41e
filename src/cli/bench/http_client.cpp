#include "cli/bench/http_client.h"

#include <curl/curl.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <array>
#include <exception>
#include <unordered_map>

#include "core/error.h"

namespace bolide::cli {
namespace {

constexpr std::size_t kLongestRefusalShown = 600;
constexpr long kLongestPollMs = 1000;
constexpr long kConnectTimeoutSeconds = 30;
// To reuse a connection libcurl looks at every open one, which past this many costs more than making another.
constexpr std::size_t kMostConnectionsSearched = 256;

}  // namespace

struct Transfer {
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle{curl_easy_init(), curl_easy_cleanup};
  std::string body;
  HttpClient::Receiver receiver;
  HttpClient::OnError on_error;
  std::string refusal;
  std::exception_ptr thrown;

  long status() const {
    long code = 0;
    curl_easy_getinfo(handle.get(), CURLINFO_RESPONSE_CODE, &code);
    return code;
  }

  static std::size_t receive(char* data, std::size_t, std::size_t size, Transfer* self) {
    const std::string_view piece(data, size);
    try {
      if (self->status() == 200) {
        self->receiver(piece);
      } else {
        self->refusal += piece.substr(0, kLongestRefusalShown - self->refusal.size());
      }
      return size;
    } catch (...) {
      self->thrown = std::current_exception();
      return 0;
    }
  }
};

// curl_multi_perform visits every transfer on every call, so epoll tells libcurl which sockets are ready instead.
class HttpClient::Implementation {
 public:
  Implementation(std::string url, const std::vector<std::string>& headers) : url_(std::move(url)) {
    for (const std::string& header : headers) headers_ = curl_slist_append(headers_, header.c_str());
    curl_multi_setopt(multi_, CURLMOPT_SOCKETFUNCTION, watch);
    curl_multi_setopt(multi_, CURLMOPT_SOCKETDATA, this);
  }

  ~Implementation() {
    transfers_.clear();
    curl_multi_cleanup(multi_);
    curl_slist_free_all(headers_);
    close(epoll_);
  }

  void post(std::string body, Receiver receiver, OnError on_error) {
    auto transfer = std::make_unique<Transfer>();
    transfer->body = std::move(body);
    transfer->receiver = std::move(receiver);
    transfer->on_error = std::move(on_error);
    CURL* const handle = transfer->handle.get();
    curl_easy_setopt(handle, CURLOPT_URL, url_.c_str());
    curl_easy_setopt(handle, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(handle, CURLOPT_HTTPHEADER, headers_);
    curl_easy_setopt(handle, CURLOPT_POSTFIELDS, transfer->body.c_str());
    curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, Transfer::receive);
    curl_easy_setopt(handle, CURLOPT_WRITEDATA, transfer.get());
    curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, kConnectTimeoutSeconds);
    curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    const long alone = transfers_.size() >= kMostConnectionsSearched;
    curl_easy_setopt(handle, CURLOPT_FRESH_CONNECT, alone);
    curl_easy_setopt(handle, CURLOPT_FORBID_REUSE, alone);
    curl_multi_add_handle(multi_, handle);
    transfers_.emplace(handle, std::move(transfer));
    poll(0);
  }

  void wait(std::size_t most) {
    while (transfers_.size() > most) poll(kLongestPollMs);
  }

  void wait_until(std::chrono::steady_clock::time_point due) {
    for (auto now = std::chrono::steady_clock::now(); now < due; now = std::chrono::steady_clock::now()) {
      poll(std::min<long>(std::chrono::ceil<std::chrono::milliseconds>(due - now).count(), kLongestPollMs));
    }
  }

 private:
  static int watch(CURL*, curl_socket_t socket, int what, Implementation* self, void* known) {
    epoll_event event{.events = (what & CURL_POLL_IN ? EPOLLIN : 0U) | (what & CURL_POLL_OUT ? EPOLLOUT : 0U),
                      .data = {.fd = socket}};
    const int operation = what == CURL_POLL_REMOVE ? EPOLL_CTL_DEL : known ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
    if (operation == EPOLL_CTL_ADD) curl_multi_assign(self->multi_, socket, self);
    return epoll_ctl(self->epoll_, operation, socket, &event) == 0 || operation == EPOLL_CTL_DEL ? 0 : -1;
  }

  void poll(long most_ms) {
    long timeout_ms = 0;
    curl_multi_timeout(multi_, &timeout_ms);
    if (timeout_ms == 0) act(CURL_SOCKET_TIMEOUT, 0);
    // Few at a time, or busy streams would hold up the requests that are still to be posted.
    std::array<epoll_event, 16> events;
    const int ready = epoll_wait(epoll_, events.data(), events.size(),
                                 static_cast<int>(timeout_ms < 0 ? most_ms : std::min(timeout_ms, most_ms)));
    for (int index = 0; index < ready; ++index) {
      const std::uint32_t flags = events[index].events;
      act(events[index].data.fd, (flags & ~EPOLLOUT ? CURL_CSELECT_IN : 0) | (flags & EPOLLOUT ? CURL_CSELECT_OUT : 0));
    }
    int left = 0;
    while (const CURLMsg* message = curl_multi_info_read(multi_, &left)) {
      finish(message->easy_handle, message->data.result);
    }
  }

  void act(curl_socket_t socket, int flags) {
    int running = 0;
    const CURLMcode code = curl_multi_socket_action(multi_, socket, flags, &running);
    if (code != CURLM_OK) fail(ErrorCode::io, "the requests to {} failed: {}", url_, curl_multi_strerror(code));
  }

  void finish(CURL* handle, CURLcode code) {
    curl_multi_remove_handle(multi_, handle);
    const std::unique_ptr<Transfer> transfer = std::move(transfers_.extract(handle).mapped());
    try {
      if (transfer->thrown) std::rethrow_exception(transfer->thrown);
      if (code != CURLE_OK) fail(ErrorCode::io, "a request to {} failed: {}", url_, curl_easy_strerror(code));
      if (transfer->status() != 200) {
        fail(ErrorCode::io, "{} answered with status {}: {}", url_, transfer->status(), transfer->refusal);
      }
    } catch (const Error& error) {
      transfer->on_error(error);
    }
  }

  std::string url_;
  int epoll_ = epoll_create1(EPOLL_CLOEXEC);
  CURLM* multi_ = curl_multi_init();
  curl_slist* headers_ = nullptr;
  std::unordered_map<CURL*, std::unique_ptr<Transfer>> transfers_;
};

HttpClient::HttpClient(std::string url, const std::vector<std::string>& headers)
    : implementation_(std::make_unique<Implementation>(std::move(url), headers)) {}

HttpClient::~HttpClient() = default;

void HttpClient::post(std::string body, Receiver receiver, OnError on_error) {
  implementation_->post(std::move(body), std::move(receiver), std::move(on_error));
}

void HttpClient::wait(std::size_t most) { implementation_->wait(most); }

void HttpClient::wait_until(std::chrono::steady_clock::time_point due) { implementation_->wait_until(due); }

}  // namespace bolide::cli
