#include "cli/client/transfer.h"

#include <poll.h>
#include <unistd.h>

#include "proto/reader/json_text.h"

namespace nimbus {
namespace {

constexpr size_t kMaxErrorBytes = 1 << 20;

// After a read has failed.
bool MayTryAgain(int fd) {
  pollfd ready{.fd = fd, .events = POLLIN};
  return errno == EINTR || (errno == EAGAIN && TEMP_FAILURE_RETRY(poll(&ready, 1, -1)) > 0);
}

class Runner final : http::ResponseReceiver {
 public:
  Runner(const http::Endpoint& endpoint, http::RequestHead head, const Transfer& transfer)
      : transfer_(transfer),
        server_(endpoint.tls ? endpoint.host : ToString(endpoint.address)),
        call_(http::Open(loop_, endpoint, std::move(head), *this)) {}

  Result<http::ResponseHead> Run() {
    cancel_.Want(true, false);
    OnDrain();
    if (call_) loop_.Run();
    TRY(outcome_);
    if (head_.status < 300) return std::move(head_);
    const Result<std::string> message =
        ReadJsonText(error_body_, [](const Node& root) { return root["message"].String(); });
    if (!message || message->empty()) return Fail(Error::kInternal, "{} answered {}", server_, head_.status);
    return Fail(head_.status == 404 ? Error::kNotFound : Error::kInternal, "{}", *message);
  }

 private:
  // One piece at a time, so that an early refusal is heard while a slow source is still giving.
  void OnDrain() override {
    if (sent_) return;
    const Result<std::string> piece = transfer_.source ? transfer_.source() : "";
    if (!piece) return Finish(Failure(piece.error()));
    sent_ = piece->empty();
    sent_ ? call_->End() : call_->Write(*piece);
  }

  void OnHead(http::ResponseHead&& head) override {
    head_ = std::move(head);
    if (head_.status >= 300) sent_ = true;
    if (head_.status < 300 && transfer_.on_head) transfer_.on_head(head_);
  }

  void OnBody(std::string_view data) override {
    if (head_.status >= 300) {
      if (error_body_.append(data).size() > kMaxErrorBytes) Finish({});
    } else if (transfer_.sink) {
      if (const Result<> taken = transfer_.sink(data); !taken) Finish(taken);
    }
  }

  void OnEnd(const http::Headers&) override { Finish({}); }
  void OnAbort(const Error& error) override {
    Finish(Failure(error.Within("cannot finish the request to " + server_)));
  }

  void Finish(Result<> outcome) {
    outcome_ = std::move(outcome);
    call_.reset();
    loop_.Stop();
  }

  const Transfer& transfer_;
  std::string server_;
  Loop loop_;
  FdWatch cancel_{loop_, transfer_.cancel_fd, [this](bool, bool) { OnAbort({"it was interrupted"}); }};
  std::unique_ptr<http::Call> call_;
  http::ResponseHead head_;
  std::string error_body_;
  Result<> outcome_;
  bool sent_ = false;
};

}  // namespace

Result<http::ResponseHead> RunTransfer(const http::Endpoint& endpoint, http::RequestHead head,
                                       const Transfer& transfer) {
  head.has_body = transfer.source && head.content_length != 0;
  return Runner(endpoint, std::move(head), transfer).Run();
}

std::function<Result<std::string>()> ReadFrom(int fd) {
  return [fd]() -> Result<std::string> {
    std::string piece(Stream::kHighWater, '\0');
    ssize_t count = 0;
    while ((count = read(fd, piece.data(), piece.size())) < 0) {
      if (!MayTryAgain(fd)) return FailErrno("cannot read the input");
    }
    piece.resize(count);
    return piece;
  };
}

}  // namespace nimbus
