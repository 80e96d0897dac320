#include "common/io/loop.h"

#include <gtest/gtest.h>
#include <sys/socket.h>

#include <thread>

#include "common/io/socket.h"

namespace nimbus {
namespace {

TEST(Loop, ATaskRunsOnceAndNotAfterItIsDestroyed) {
  Loop loop;
  int runs = 0;
  Task twice(loop, [&] { ++runs; });
  twice.Schedule();
  twice.Schedule();
  Task(loop, [&] { runs += 100; }).Schedule();
  Timer(loop, [&] { runs += 100; }).Start({});
  std::thread poster([&] { loop.Post([&] { loop.Stop(); }); });
  loop.Run();
  poster.join();
  EXPECT_EQ(runs, 1);
}

TEST(Loop, ARetiredObjectOutlivesItsOwnCallback) {
  Loop loop;
  auto witness = std::make_shared<int>();
  std::unique_ptr<Timer> timer;
  timer = std::make_unique<Timer>(loop, [&, witness] {
    loop.Retire(std::move(timer));
    EXPECT_EQ(witness.use_count(), 2);
    loop.Stop();
  });
  timer->Start({});
  loop.Run();
  EXPECT_EQ(witness.use_count(), 1);
}

struct Peer final : Stream::Listener {
  Peer(Loop& owner, int fd) : loop(owner), socket(owner, Fd(fd)) { socket.set_listener(this); }
  void OnData(std::string_view data) override { received += data; }
  void OnEof() override { loop.Stop(); }
  void OnDrain() override { ++drains; }
  void OnError(const Error& error) override { FAIL() << error.message; }

  Loop& loop;
  Socket socket;
  std::string received;
  int drains = 0;
};

TEST(Socket, APausedReaderHoldsTheWriterBackAndLosesNothing) {
  Loop loop;
  int fds[2];
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, fds), 0);
  Peer writer(loop, fds[0]), reader(loop, fds[1]);
  const std::string data(8 << 20, 'x');
  reader.socket.Pause(true);
  reader.socket.Unread("first ");
  writer.socket.Write(data);
  writer.socket.Shutdown();
  Timer later(loop, [&] { loop.Stop(); });
  later.Start(Duration(20));
  loop.Run();
  EXPECT_TRUE(writer.socket.congested() && writer.drains == 0 && reader.received.empty());

  reader.socket.Pause(false);
  loop.Run();
  EXPECT_TRUE(reader.received == "first " + data);
  EXPECT_EQ(writer.drains, 1);
}

}  // namespace
}  // namespace nimbus
