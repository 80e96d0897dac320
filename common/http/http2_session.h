// What HTTP/2 servers and clients share: nghttp2, bodies, trailers and flow control.
//
// A stream's window is returned only while its receiver is not paused. The connection's is returned at
// once, so a stalled stream never starves the others.
#pragma once

#include <nghttp2/nghttp2.h>

#include <functional>
#include <memory>
#include <unordered_map>
#include <vector>

#include "common/http/exchange.h"
#include "common/io/buffer.h"
#include "common/io/loop.h"

namespace nimbus::http {

class Http2Session : Stream::Listener {
 public:
  static constexpr uint32_t kMaxStreams = 256;

  struct Channel;

  // The application's hold on a stream. Either may end first.
  struct Link {
    Channel* channel = nullptr;
    Receiver* receiver = nullptr;
    uint32_t reset_code = NGHTTP2_NO_ERROR;
  };

  // One stream. It outlives its exchange until all that was written has been sent.
  struct Channel {
    Channel(Http2Session& owner, int32_t number) : session(owner), id(number) {}
    ~Channel();

    void Write(std::string_view data);
    void End(const Headers& trailing);
    void CountHint(size_t bytes);
    bool congested() const { return out.size() + hint_bytes >= Stream::kHighWater; }
    void Pause(bool pause);
    void Cancel(uint32_t code);
    void Unlink();

    Http2Session& session;
    int32_t id;
    Link* link = nullptr;

    Buffer out;
    Headers trailers;
    bool sends_body = false;
    bool out_ended = false;
    bool deferred = false;
    bool owes_drain = false;
    size_t queued_hints = 0;  // Informational heads that wait in nghttp2.
    size_t hint_bytes = 0;

    Headers pseudo;  // The block being received.
    Headers fields;
    std::optional<uint64_t> content_length;
    size_t block_bytes = 0;
    bool head_received = false;
    bool in_ended = false;
    bool paused = false;
    bool wide = false;
    size_t unreturned = 0;
    uint64_t received = 0;
  };

  // The Sender half of a Responder or a Call.
  template <typename Base>
  struct Linked : Base, Link {
    using Base::End;
    void Write(std::string_view data) override {
      if (channel != nullptr) channel->Write(data);
    }
    bool congested() const override { return channel != nullptr && channel->congested(); }
    void Pause(bool paused) override {
      if (channel != nullptr) channel->Pause(paused);
    }
  };

 protected:
  enum class Role { kServer, kClient };

  Http2Session(Loop& loop, std::unique_ptr<Stream> stream, Role role, std::function<void()> on_closed);
  virtual ~Http2Session();

  // A head has arrived in channel.pseudo and channel.fields. Sets head_received unless another must follow.
  virtual void OnHead(Channel& channel) = 0;
  // The peer's message is whole.
  virtual void OnMessageEnd(Channel& channel, const Headers& trailers) = 0;
  // A stream broke the protocol (400) or the size limit (431) before its head was accepted.
  virtual void OnBadHead(Channel& channel, int status, const Error& error) = 0;
  // The exchange is over without the application's doing. It has been unlinked and told.
  virtual void OnLinkLost(Link& /*link*/) {}
  virtual void OnChannelsChanged() = 0;

  // The views must last until the frame is submitted.
  std::vector<nghttp2_nv>& Fields(std::initializer_list<Field> first, const Headers& headers);
  static void AddField(std::vector<nghttp2_nv>& list, Field field);
  static const nghttp2_data_provider* Body();

  Channel& AddChannel(int32_t id);
  void Fail(Channel& channel, const Error& error);
  void Close(const Error& error);
  void ScheduleSend() { send_.Schedule(); }

  nghttp2_session* raw() const { return session_.get(); }
  size_t channel_count() const { return channels_.size(); }
  bool closed() const { return closed_; }

  Loop& loop_;

 private:
  struct Callbacks;

  void OnData(std::string_view data) override;
  void OnEof() override;
  void OnDrain() override;
  void OnError(const Error& error) override { Close(error); }

  Channel* Find(int32_t id) const;
  void OnField(Channel& channel, Field field);
  void OnFrame(Channel& channel, const nghttp2_frame& frame);
  void OnBody(Channel& channel, std::string_view data);
  void ReturnWindow(Channel& channel);
  void Send();

  std::unique_ptr<Stream> stream_;
  std::function<void()> on_closed_;
  Task send_;
  std::unordered_map<int32_t, std::unique_ptr<Channel>> channels_;
  std::vector<int32_t> drained_;
  std::unique_ptr<nghttp2_session, void (*)(nghttp2_session*)> session_;
  size_t faults_ = 0;
  bool finishing_ = false;
  bool closed_ = false;
};

}  // namespace nimbus::http
