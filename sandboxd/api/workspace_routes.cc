// GET and PUT /workspace. An errand does the work, and these pipe its bytes.
#include "common/io/files.h"
#include "sandboxd/api/routes.h"
#include "sandboxd/files/archive.h"
#include "sandboxd/files/errand.h"

namespace nimbus::sandboxd {
namespace {

class Transfer : public http::Receiver, protected Stream::Listener {
 public:
  explicit Transfer(const Call& call) : call_(call) {}

  Result<> Start(const User& user, const std::function<Result<>(int)>& work) {
    Loop& loop = call_.sandbox.loop();
    TRY_ASSIGN(errand_,
               Errand::Start(loop, user, work, [this](const Result<>& outcome) { OnDone(outcome); }));
    socket_.emplace(loop, errand_->TakeSocket());
    socket_->set_listener(this);
    return {};
  }

 protected:
  virtual void OnDone(const Result<>& outcome) = 0;

  // The errand's outcome says what went wrong.
  void OnError(const Error& /*error*/) override { OnEof(); }

  Call call_;
  std::unique_ptr<Errand> errand_;
  std::optional<Socket> socket_;
};

class Save final : public Transfer {
 public:
  using Transfer::Transfer;

 private:
  void OnData(std::string_view data) override {
    if (!std::exchange(head_sent_, true))
      call_.responder.SendHead({.headers = {{"Content-Type", "application/zstd"}}});
    call_.responder.Write(data);
    socket_->Pause(call_.responder.congested());
  }

  // The client's; nothing is written to the errand.
  void OnDrain() override { socket_->Pause(false); }

  void OnEof() override {
    eof_ = true;
    Conclude();
  }

  void OnDone(const Result<>& outcome) override {
    outcome_ = outcome;
    Conclude();
  }

  void Conclude() {
    if (!eof_ || !outcome_) return;
    if (*outcome_) return call_.responder.End();
    if (!head_sent_) return call_.Refuse(outcome_->error());
    // It is too late for a status code.
    call_.sandbox.events().Add({.type = "workspace", .message = outcome_->error().message});
    call_.responder.Abort();
  }

  std::optional<Result<>> outcome_;
  bool head_sent_ = false;
  bool eof_ = false;
};

class Restore final : public Transfer {
 public:
  using Transfer::Transfer;

 private:
  void OnBody(std::string_view data) override {
    socket_->Write(data);
    call_.responder.Pause(socket_->congested());
  }
  void OnEnd(const http::Headers& /*trailers*/) override { socket_->Shutdown(); }
  void OnAbort(const Error& error) override { call_.Refuse(error); }

  void OnDrain() override { call_.responder.Pause(socket_->congested()); }
  void OnData(std::string_view /*data*/) override {}
  void OnEof() override {}

  void OnDone(const Result<>& outcome) override {
    if (!outcome) return call_.RefuseWrite(outcome.error());
    call_.Reply();
  }
};

Result<std::unique_ptr<http::Receiver>> GetWorkspace(Call& call) {
  TRY_ASSIGN(Call::Place place, call.Locate(call.Parameter("path").value_or(kWorkspace)));
  // The whole workspace includes what commands have made there as root.
  if (place.path == kWorkspace && call.UserName()->empty()) place.user = User();
  auto save = std::make_unique<Save>(call);
  TRY(save->Start(place.user, [&](int socket) { return PackFolder(place.path, socket); }));
  return save;
}

Result<std::unique_ptr<http::Receiver>> PutWorkspace(Call& call) {
  TRY_ASSIGN(const Call::Place place, call.Locate(call.Parameter("path").value_or(kWorkspace)));
  auto restore = std::make_unique<Restore>(call);
  TRY(restore->Start(place.user, [&](int socket) {
    // A tar cut between two entries looks whole. But after a whole request the socket is shut only one way,
    // and after a broken one it is closed, so a write tells them apart.
    return UnpackInto(place.path, socket, {}, [&] { return WriteAll(socket, "\n"); });
  }));
  http::Continue(call.head, call.responder);
  return restore;
}

constexpr Route kWorkspaceRoutes[] = {{"GET", "/workspace", nullptr, GetWorkspace},
                                      {"PUT", "/workspace", nullptr, PutWorkspace}};

}  // namespace

std::span<const Route> WorkspaceRoutes() { return kWorkspaceRoutes; }

}  // namespace nimbus::sandboxd
