// A sorted set of entries by time, beside a key whose absence asks for a rebuild.
#include <hiredis/hiredis.h>

#include <mutex>

#include "common/base/crypto.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "controlplane/store/check_queue.h"

namespace nimbus {
namespace {

constexpr timeval kTimeout{.tv_sec = 1};
constexpr Duration kReconnectPause = std::chrono::seconds(2);
constexpr size_t kEntriesPerCommand = 1000;

constexpr char kTakeScript[] =
    "local due = redis.call('ZRANGEBYSCORE', KEYS[1], '-inf', ARGV[1], 'LIMIT', 0, ARGV[3])"
    " for _, entry in ipairs(due) do redis.call('ZADD', KEYS[1], ARGV[2], entry) end"
    " return due";

struct RedisAddress {
  std::string path;  // Of a Unix socket, if it is not at `host`.
  std::string host;
  uint16_t port = 6379;
  std::string user;
  Secret password;
  std::string database;
};

Result<RedisAddress> ParseUrl(std::string_view url) {
  const auto [scheme, rest] = Cut(url, ':');
  if (scheme == "unix" && !rest.empty()) return RedisAddress{.path = std::string(rest)};
  if (scheme == "rediss") {
    return Fail(Error::kInvalid,
                "cannot use rediss://: this hiredis has no TLS; use a local TLS proxy, or a private network");
  }
  const Failure bad = Fail(Error::kInvalid,
                           "cannot read the Redis URL: write "
                           "redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE] or unix:PATH");
  if (scheme != "redis" || !rest.starts_with("//")) return bad;
  RedisAddress address;
  std::string_view place = rest.substr(2);
  if (const size_t at = place.rfind('@'); at != std::string_view::npos) {
    const auto [user, password] = Cut(place.substr(0, at), ':');
    if (password.empty()) return bad;
    address.user = PercentDecode(user);
    address.password = Secret(PercentDecode(password));
    place.remove_prefix(at + 1);
  }
  const auto [authority, database] = Cut(place, '/');
  auto [host, port] = authority.starts_with('[') ? Cut(authority.substr(1), ']') : Cut(authority, ':');
  if (authority.starts_with('[') && port.starts_with(':')) port.remove_prefix(1);
  if (!port.empty()) address.port = ParseInteger<uint16_t>(port).value_or(0);
  if (host.empty() || address.port == 0 || (!database.empty() && !ParseInteger<uint16_t>(database)))
    return bad;
  address.host = host;
  address.database = database;
  return address;
}

std::string Score(WallTime time) { return std::to_string(time.time_since_epoch().count()); }

class RedisQueue final : public CheckQueue {
 public:
  RedisQueue(RedisAddress address, const std::string& name)
      : address_(std::move(address)),
        entries_(fmt::format("nimbus:v1:{}:checks", name)),
        rebuilt_(fmt::format("nimbus:v1:{}:rebuilt", name)) {}

  void Add(const std::vector<std::string>& entries, WallTime when) override {
    const std::lock_guard lock(mutex_);
    for (size_t i = 0; i < entries.size();) {
      Words command = {"ZADD", entries_, "NX"};
      for (const size_t end = std::min(i + kEntriesPerCommand, entries.size()); i < end; ++i)
        command.insert(command.end(), {Score(when), entries[i]});
      if (!Call(command)) return fallback_->Add(entries, when);
    }
  }

  void Move(const std::string& entry, WallTime when) override {
    const std::lock_guard lock(mutex_);
    if (!Call({"ZADD", entries_, "XX", Score(when), entry})) fallback_->Move(entry, when);
  }

  void Remove(const std::string& entry) override {
    const std::lock_guard lock(mutex_);
    if (!Call({"ZREM", entries_, entry})) fallback_->Remove(entry);
  }

  std::vector<std::string> Take(WallTime now, WallTime next, size_t limit) override {
    const std::lock_guard lock(mutex_);
    const Reply reply =
        Call({"EVAL", kTakeScript, "1", entries_, Score(now), Score(next), std::to_string(limit)});
    if (!reply) return fallback_->Take(now, next, limit);
    std::vector<std::string> due;
    for (size_t i = 0; i < reply->elements; ++i)
      due.emplace_back(reply->element[i]->str, reply->element[i]->len);
    return due;
  }

  bool TakeRebuild(WallTime now) override {
    const std::lock_guard lock(mutex_);
    const Reply reply = Call({"SET", rebuilt_, "", "NX", "PX", std::to_string(kRebuildInterval.count())});
    return reply ? reply->type != REDIS_REPLY_NIL : fallback_->TakeRebuild(now);
  }

  std::string Describe() override {
    const std::lock_guard lock(mutex_);
    return Call({"PING"}) ? "redis" : "embedded, while Redis is away: " + error_;
  }

 private:
  using Words = std::vector<std::string>;
  using Reply = std::shared_ptr<redisReply>;

  // Null while Redis is away. A command that it refuses, as a replica or when full, counts as that too.
  Reply Call(const Words& command) {
    if (!connection_ && std::chrono::steady_clock::now() < retry_at_) return nullptr;
    const Result<Reply> reply =
        (connection_ ? Result<>() : Connect()).and_then([&] { return Send(command); });
    if (reply) {
      if (!std::exchange(error_, "").empty()) log::Info("Redis is back");
      return *reply;
    }
    if (error_.empty()) {
      log::Warning("cannot use Redis, so this replica checks every sandbox itself: {}",
                   reply.error().message);
      fallback_ = MakeEmbeddedQueue();
    }
    error_ = reply.error().message;
    connection_.reset();
    retry_at_ = std::chrono::steady_clock::now() + kReconnectPause;
    return nullptr;
  }

  Result<> Connect() {
    connection_.reset(address_.path.empty()
                          ? redisConnectWithTimeout(address_.host.c_str(), address_.port, kTimeout)
                          : redisConnectUnixWithTimeout(address_.path.c_str(), kTimeout));
    if (connection_->err != 0 || redisSetTimeout(connection_.get(), kTimeout) != REDIS_OK)
      return Fail(Error::kUnavailable, "{}", connection_->errstr);
    if (const std::string password(address_.password.Reveal()); !password.empty()) {
      // Its own error may quote the command.
      if (!Send(address_.user.empty() ? Words{"AUTH", password} : Words{"AUTH", address_.user, password}))
        return Fail(Error::kDenied, "it did not accept the password");
    }
    if (!address_.database.empty()) TRY(Send({"SELECT", address_.database}));
    // It has missed whatever was added meanwhile.
    TRY(Send({"DEL", rebuilt_}));
    return {};
  }

  Result<Reply> Send(const Words& command) {
    std::vector<const char*> words;
    std::vector<size_t> sizes;
    for (const std::string& word : command) {
      words.push_back(word.data());
      sizes.push_back(word.size());
    }
    const Reply reply(static_cast<redisReply*>(redisCommandArgv(
                          connection_.get(), static_cast<int>(words.size()), words.data(), sizes.data())),
                      freeReplyObject);
    if (!reply) return Fail(Error::kUnavailable, "{}", connection_->errstr);
    if (reply->type == REDIS_REPLY_ERROR) return Fail(Error::kUnavailable, "{}", reply->str);
    return reply;
  }

  const RedisAddress address_;
  const std::string entries_;
  const std::string rebuilt_;
  std::mutex mutex_;
  std::unique_ptr<redisContext, void (*)(redisContext*)> connection_{nullptr, redisFree};
  std::chrono::steady_clock::time_point retry_at_;
  std::string error_;  // Empty while Redis answers.
  std::unique_ptr<CheckQueue> fallback_;
};

}  // namespace

Result<std::unique_ptr<CheckQueue>> MakeRedisQueue(const std::string& url, const std::string& name) {
  TRY_ASSIGN(RedisAddress address, ParseUrl(url));
  return std::make_unique<RedisQueue>(std::move(address), name);
}

}  // namespace nimbus
