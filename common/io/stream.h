#pragma once

#include <string_view>

#include "common/base/result.h"

namespace nimbus {

class ByteSink {
 public:
  virtual ~ByteSink() = default;

  virtual void Write(std::string_view data) = 0;
};

// A two-way flow of bytes. No method calls the listener: events come only from the loop.
class Stream : public ByteSink {
 public:
  // A writer should stop once this much is queued, and go on at OnDrain.
  static constexpr size_t kHighWater = 128 * 1024;

  class Listener {
   public:
    // Connected, or through its handshake. Writing earlier is fine.
    virtual void OnOpen() {}
    // `data` is gone after the call.
    virtual void OnData(std::string_view data) = 0;
    // The peer will send no more. It may still be reading.
    virtual void OnEof() = 0;
    // All that was written has gone to the kernel.
    virtual void OnDrain() {}
    // The last event; the stream has closed itself.
    virtual void OnError(const Error& error) = 0;

   protected:
    ~Listener() = default;
  };

  // Must be set before the loop runs again. It may be changed inside a callback.
  void set_listener(Listener* listener) { listener_ = listener; }

  // Queues `data`. What is written in one turn leaves together at its end.
  void Write(std::string_view data) override = 0;
  virtual size_t queued() const = 0;
  bool congested() const { return queued() >= kHighWater; }

  // Stops or resumes reading. What has been read already, up to 256 KiB, may still arrive.
  virtual void Pause(bool paused) = 0;

  // Has `data` delivered again before anything else, for the next listener.
  virtual void Unread(std::string_view data) = 0;

  // Tells the peer that nothing follows what is queued. OnDrain comes when that is done.
  virtual void Shutdown() = 0;

  // After OnEof: false if the protocol has a way to announce the end, and the peer did not use it.
  virtual bool end_confirmed() const { return true; }

  // Both drop what is queued and end all events; allowed inside a callback. After Reset the peer sees an
  // error, never a clean end.
  virtual void Close() = 0;
  virtual void Reset() = 0;

 protected:
  Listener* listener_ = nullptr;
};

}  // namespace nimbus
